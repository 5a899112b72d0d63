//go:build unix

package ownership

import (
	"crypto/rand"
	"fmt"
	"syscall"
)

// fileID is random for a file that cannot be told from a copy.
func fileID(path string) string {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return rand.Text()
	}
	return fmt.Sprint(stat.Dev, " ", stat.Ino)
}
