package backup

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// survey is the time of the last change to each file in a folder, by inode. The times are only compared with each
// other, so the clock may be wrong.
type survey map[uint64]int64

// walk passes over what it cannot read, which restic reports.
func walk(folder string, visit func(*syscall.Stat_t)) {
	var top *syscall.Stat_t
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil
		}
		stat, _ := info.Sys().(*syscall.Stat_t) // it is on Linux
		if top == nil {
			top = stat
		}
		if entry.IsDir() && stat.Dev != top.Dev {
			return fs.SkipDir
		}
		visit(stat)
		return nil
	})
}

func surveyOf(folder string) survey {
	s := survey{}
	walk(folder, func(stat *syscall.Stat_t) { s[stat.Ino] = stat.Ctim.Nano() })
	return s
}

// changedBytes adds up the sizes of the files that have changed since. Each change counts as one byte at least.
func (s survey) changedBytes(folder string) (size int64) {
	walk(folder, func(stat *syscall.Stat_t) {
		if s[stat.Ino] != stat.Ctim.Nano() {
			size += max(stat.Size, 1)
		}
	})
	return size
}
