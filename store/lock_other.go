//go:build !unix

package store

import "os"

// taken cannot tell on this system.
func taken(*os.File) bool { return false }

func free(file *os.File) error { return file.Close() }
