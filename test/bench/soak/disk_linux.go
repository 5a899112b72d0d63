package soak

import "golang.org/x/sys/unix"

// forbidFileWrites stands in for a full disk, which only root could make, by a file size limit of zero.
func forbidFileWrites(pid int, forbid bool) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return err
	}
	if limit.Cur = limit.Max; forbid {
		limit.Cur = 0
	}
	return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil)
}
