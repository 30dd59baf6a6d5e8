package boost

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// cpus is a sorted set of CPU numbers.
type cpus []int

// parseCPUs reads the kernel's list format.
func parseCPUs(text string) (cpus, error) {
	var set cpus
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(", \n", r) }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		// 13 bits are enough for the most CPUs that Linux supports.
		first, firstErr := strconv.ParseUint(from, 10, 13)
		last, lastErr := strconv.ParseUint(to, 10, 13)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("%q is not a list of CPUs, such as 0-3,6", strings.TrimSpace(text))
		}
		for cpu := first; cpu <= last; cpu++ {
			set = append(set, int(cpu))
		}
	}
	return set.with(nil), nil
}

func (c cpus) with(other cpus) cpus {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c, other))))
}

func (c cpus) within(other cpus) cpus {
	return slices.DeleteFunc(slices.Clone(c), func(cpu int) bool { return !slices.Contains(other, cpu) })
}

func (c cpus) String() string {
	numbers := make([]string, len(c))
	for i, cpu := range c {
		numbers[i] = strconv.Itoa(cpu)
	}
	return strings.Join(numbers, ",")
}
