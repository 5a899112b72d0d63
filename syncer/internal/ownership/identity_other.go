//go:build !unix

package lease

import "crypto/rand"

// fileID is random, as the data directory has no lock here.
func fileID(string) string { return rand.Text() }
