//go:build unix

package sidecar

import (
	"os/exec"
	"syscall"
)

// killAsGroup has the end of a command's context also end all that it has started.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
