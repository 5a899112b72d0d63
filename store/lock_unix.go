//go:build unix

package store

import (
	"errors"
	"os"
	"syscall"
)

// taken tries to lock file until it is closed, and reports whether someone else has.
// A file system with no locks is no reason to stop.
func taken(file *os.File) bool {
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
