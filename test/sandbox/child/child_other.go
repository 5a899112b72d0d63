//go:build !linux

package child

import "os/exec"

// Only Linux has a parent-death signal. Elsewhere the child shares its parent's process group,
// so Ctrl-C reaches it.
func dieWithParent(*exec.Cmd) {}
