package installer

import (
	"bufio"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// consoles are all of the kernel's. /dev/console is only the last, which on a PC is the serial port and not the screen.
type consoles []*os.File

func openConsoles(sys fs.FS) (all consoles) {
	for name := range strings.FieldsSeq(attribute(sys, "class/tty/console/active")) {
		// A serial port would otherwise wait for a carrier.
		if file, err := os.OpenFile("/dev/"+name, os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0); err == nil {
			all = append(all, file)
		}
	}
	return all
}

// Write never fails, since the installer needs no console.
func (c consoles) Write(text []byte) (int, error) {
	for _, file := range c {
		_, _ = file.Write(text)
	}
	return len(text), nil
}

func (c consoles) lines() <-chan string {
	typed := make(chan string)
	for _, file := range c {
		go func() {
			for lines := bufio.NewScanner(file); lines.Scan(); {
				typed <- lines.Text()
			}
		}()
	}
	return typed
}
