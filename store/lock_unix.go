//go:build unix

package store

import (
	"errors"
	"os"
	"syscall"
)

// taken tries to lock file until it is freed, and reports whether someone else has.
// A file system with no locks is no reason to stop.
func taken(file *os.File) bool {
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// free unlocks file and closes it. Closing alone would leave the lock with any program that is just being started,
// which has a copy of the descriptor between fork and exec.
func free(file *os.File) error {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // It fails where there are no locks.
	return file.Close()
}
