package channel

import (
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk/private/download"
)

// Kind is a kind of storage.
type Kind string

// The kinds of storage. A publisher writes a web server's as a folder.
const (
	Folder   Kind = "folder"
	Web      Kind = "web server"
	Bucket   Kind = "bucket"
	Registry Kind = "registry"
)

const (
	// IndexName is the signed file's name, in a folder that is named as its channel and has the offers' files too.
	IndexName = "channel.json"
	// Annotation has the signed file in a registry's manifest, whose tag is the channel's name, and whose
	// layers are the offers' files.
	Annotation = "dev.keelson.channel"
	// ManifestType is that manifest's media type.
	ManifestType = "application/vnd.oci.image.manifest.v1+json"
)

// Location is storage that has one or more channels.
type Location struct {
	Kind Kind
	// Scheme and Host are the server's, and empty for a folder.
	Scheme, Host string
	// Path is the folder, the URL's path, the bucket with a prefix, or the repository. Only a folder's may start
	// with a slash.
	Path string
	// Region is a bucket's.
	Region string
}

// ParseLocation reads one of these forms. Its errors do not quote the text, which may have a password.
//
//	https://HOST/PATH
//	s3:https://HOST/BUCKET/PREFIX, with ?region=REGION if the host's name does not tell
//	oci://HOST/REPOSITORY, or oci:http://HOST/REPOSITORY
//	a folder's path
func ParseLocation(text string) (Location, error) {
	text = strings.TrimSpace(text)
	if text != "" && !matches(`^(?i)(s3|oci|https?):|://`, text) {
		return Location{Kind: Folder, Path: filepath.Clean(text)}, nil
	}
	kind := Web
	switch prefix, rest, _ := strings.Cut(text, ":"); strings.ToLower(prefix) {
	case "s3":
		kind, text = Bucket, rest
	case "oci":
		if kind, text = Registry, rest; strings.HasPrefix(rest, "//") {
			text = "https:" + rest
		}
	}
	address, err := url.Parse(text)
	switch {
	case err != nil, address.Scheme != "http" && address.Scheme != "https", address.Hostname() == "":
		return Location{}, errors.New("must be https://HOST/PATH, s3:https://HOST/BUCKET/PREFIX, " +
			"oci://HOST/REPOSITORY or a folder")
	case address.User != nil:
		return Location{}, errors.New("must not contain a user or a password; give those separately")
	}
	location := Location{Kind: kind, Scheme: address.Scheme, Host: address.Host, Path: path.Clean("/" + address.Path)[1:]}
	query := address.Query()
	if kind == Bucket {
		location.Region = regionOf(address)
		query.Del("region")
	}
	if len(query) > 0 || address.Fragment != "" {
		return Location{}, errors.New("must have nothing after its path but a bucket's ?region=")
	}
	return location, location.checkPath()
}

func regionOf(address *url.URL) string {
	if region := address.Query().Get("region"); region != "" {
		return region
	}
	// AWS and several others name their hosts so.
	regionalHost := regexp.MustCompile(`^s3\.(?:dualstack\.)?([a-z]+-[a-z0-9-]+)\.[a-z]`)
	if match := regionalHost.FindStringSubmatch(address.Hostname()); match != nil {
		return match[1]
	}
	return "us-east-1"
}

func (l Location) checkPath() error {
	switch {
	case l.Kind == Bucket && l.Path == "":
		return errors.New("must name a bucket, as in s3:https://s3.eu-central-1.amazonaws.com/BUCKET")
	case l.Kind == Registry && !matches(`^[a-z0-9]+([._/-]+[a-z0-9]+)*$`, l.Path):
		return errors.New("must name a repository in lower case and without a tag, as in oci://HOST/acme/fleet")
	case path.Base(l.Path) == IndexName:
		return errors.New("must end before the channel's name and " + IndexName)
	}
	return nil
}

// String returns a form that [ParseLocation] reads, without a bucket's region.
func (l Location) String() string {
	switch {
	case l.Kind == Folder:
		return l.Path
	case l.Kind == Bucket:
		return "s3:" + l.url(l.Path)
	case l.Kind == Registry && l.Scheme == "https":
		return "oci://" + l.Host + "/" + l.Path
	case l.Kind == Registry:
		return "oci:" + l.url(l.Path)
	}
	return l.url(l.Path)
}

// Address returns the URL of an offer's file, which has no credential in it. For a folder it returns the path.
func (l Location) Address(name string, offer Offer) string {
	if l.Kind == Registry {
		return l.url("v2", l.Path, "blobs", "sha256:"+offer.File.SHA256)
	}
	return l.file(name, offer.FileName())
}

// Login returns what a request needs to read the location. A registry needs one even without a user, for its token.
func (l Location) Login(username, password string) download.Login {
	login := download.Login{Prefix: l.url(l.Path), Username: username, Password: password, Region: l.Region}
	if l.Kind == Registry {
		login.Prefix, login.Registry = l.url("v2", l.Path), true
	}
	return login
}

func (l Location) index(name string) string {
	if l.Kind == Registry {
		return l.url("v2", l.Path, "manifests", name)
	}
	return l.file(name, IndexName)
}

func (l Location) file(name, file string) string {
	if l.Kind == Folder {
		return filepath.Join(l.Path, name, file)
	}
	return l.url(l.Path, name, file)
}

func (l Location) url(parts ...string) string {
	return (&url.URL{Scheme: l.Scheme, Host: l.Host, Path: path.Join(parts...)}).String()
}
