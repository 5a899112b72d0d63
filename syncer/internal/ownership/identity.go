package ownership

import (
	"crypto/sha256"
	"fmt"
	"os"
)

// LeaseIdentity names this very data directory on this very machine. A process that restarts there has the same one, and
// reclaims the Lease with no wait: the lock on the directory proves that the holder has ended. A copy has another.
func LeaseIdentity(dataDir string) string {
	host, _ := os.Hostname()
	// A clone of a volume keeps its inode numbers, and a pod may keep its name on another node.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	sum := sha256.Sum256(fmt.Appendf(boot, "%s", fileID(dataDir)))
	return fmt.Sprintf("%s_%x", host, sum[:5])
}
