package addon

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Version numbers a release. The zero value is "none".
type Version struct {
	// Major, Minor and Patch are the three numbers of "1.2.3".
	Major, Minor, Patch int
}

var versionText = regexp.MustCompile(`^v?(\d{1,6})\.(\d{1,6})\.(\d{1,6})([-+][\w.+-]+)?$`)

// ParseVersion reads "1.2.3" or "v1.2.3", and drops a suffix such as "-hotfix-1".
func ParseVersion(text string) (Version, error) {
	parts := versionText.FindStringSubmatch(text)
	if parts == nil {
		return Version{}, fmt.Errorf(`%q is not a version such as "1.2.3"`, text)
	}
	var numbers [3]int
	for i := range numbers {
		numbers[i], _ = strconv.Atoi(parts[i+1]) // the pattern admits only short numbers
	}
	return Version{Major: numbers[0], Minor: numbers[1], Patch: numbers[2]}, nil
}

// IsZero says whether there is no version.
func (v Version) IsZero() bool { return v == Version{} }

// String returns "1.2.3".
func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Tag returns "v1.2.3".
func (v Version) Tag() string { return "v" + v.String() }

// Compare orders versions, oldest first.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}

// AtLeast says whether the version is of this minor or a later one.
func (v Version) AtLeast(major, minor int) bool {
	return v.Compare(Version{Major: major, Minor: minor}) >= 0
}

// MarshalText writes no version as "".
func (v Version) MarshalText() ([]byte, error) {
	if v.IsZero() {
		return nil, nil
	}
	return []byte(v.String()), nil
}

// UnmarshalText reads a version from a config. It refuses a suffix, since no folder of manifests has one.
func (v *Version) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*v = Version{}
		return nil
	}
	if *v, err = ParseVersion(string(text)); err == nil && string(text) != v.String() && string(text) != v.Tag() {
		return fmt.Errorf("%q is not a release; write %q, and name other builds in replace_images", text, v)
	}
	return err
}
