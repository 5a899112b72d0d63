//go:build unix

package store

import (
	"syscall"
	"testing"
)

func TestCloseFreesTheDirectoryWhileAProgramIsStarting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := openIn(t, dir)
	// Between fork and exec, a child has such a copy of each descriptor.
	copied, err := syscall.Dup(int(first.lock.Fd()))
	check(t, err)
	defer func() { check(t, syscall.Close(copied)) }()
	check(t, first.Close())
	openIn(t, dir)
}
