package main

import (
	"archive/tar"
	"io"
	"time"
)

// entry is a file, or a directory if its name ends in a slash.
type entry struct {
	name  string
	mode  int64
	owner int
	data  []byte
}

// writeTar records nothing of the machine that it runs on.
func writeTar(w io.Writer, modified time.Time, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.data)), ModTime: modified}); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
