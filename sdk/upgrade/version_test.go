package upgrade

import (
	"strings"
	"testing"
	"time"
)

func built(version string, year int) Release {
	return Release{Version: version, Built: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func TestVersionsAsPeopleWriteThem(t *testing.T) {
	for _, rising := range []string{
		"devel 0.9 1 v1.0.1 1.9 V1.10 1.10.1 2.0 10.0 2026.1 1:0.1",
		"2.0~rc1 2.0-dev 2.0-alpha 2.0-alpha.2 2.0a10 2.0-beta 2.0b2 2.0-rc.1 2.0-RC2 2.0rc10 2.0 2.0-1 2.0-2 2.0.1",
		"v1.2-rc1 v1.2-rc1-3-gfffffff v1.2 v1.2-9-gf00dfee v1.2-10-g0123456-dirty v1.2-11-g1a2b v1.2.1 v1.10",
		"2025-12-31 20260101 2026.01.02 2026-01-02.1 20260103 202601030915 202601031000 2026_01_04 2026.2 2026-10-01",
		"2026-01-02T09:59:00Z 2026-01-02T10:00:00Z 20260103T0100 20260104-fffffff 20260105-000000a",
		"release-9 release-10 release_v10.1", "rpi4-1.9 rpi4-1.10-rc1 rpi4-1.10 rpi4-1.10.1", "r9 r10", "1_9 1_10",
		"1.0 1.0+9 1.0+10", "1.0 1.0+build.9 1.0+build.10", "1.0 1.0-hotfix1 1.0-hotfix2 1.1",
		"1.1.1 1.1.1a 1.1.1b 1.1.2",
		"1.9-acme 1.10-acme 1.11-other", "1.0+git9+f00dfee 1.0+git10+00000aa", "20260115 20260115b",
		"99999999999999999999 100000000000000000000", "devel aurora",
	} {
		versions := strings.Fields(rising)
		for i, older := range versions {
			for _, newer := range versions[i+1:] {
				// A fix to an old branch is built later, and is older all the same.
				a, b := built(older, 2027), built(newer, 2026)
				down, _ := a.Compare(b)
				if up, known := b.Compare(a); down != -1 || up != +1 || !known {
					t.Errorf("%s against %s is %d, and the other way %d", older, newer, down, up)
				}
			}
		}
	}
}

func TestTheBuildTimeOrdersWhatVersionsDoNot(t *testing.T) {
	for pair, same := range map[string]bool{
		"1.0 v1.0.0": true, "1.0 1.0-dirty": true, "20260102 2026-01-02": true, "aurora aurora": true,
		"aurora borealis": false, "aurora 1.0": false, "3f2a1bc 9e8d7c6": false, "1234567 9e8d7c6": false,
		"1.0+3f2a1bc 1.0+9e8d7c6": false, "1.0-3-gaaaaaaa 1.0-3-gbbbbbbb": false, "1.0 1.0-acme": false,
		"main-9 stable-10": false, "_ __": true,
	} {
		a, b, _ := strings.Cut(pair, " ")
		if order, known := built(a, 2026).Compare(built(b, 2026)); order != 0 || known != same {
			t.Errorf("%s, built at once: got %d, %t", pair, order, known)
		}
		for year, want := range map[int]int{2025: -1, 2027: +1} {
			if order, known := built(a, year).Compare(built(b, 2026)); order != want || !known {
				t.Errorf("%s, the first built in %d: got %d, %t", pair, year, order, known)
			}
		}
	}
}
