// Package child runs long-lived programs for the sandbox. Their output goes to a log file,
// and on Linux they die with the process that started them, however it ends.
package child

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Process is a started program.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	err  error // set before done is closed
}

// Start runs cmd and appends its output to the file at log.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = out, out
	dieWithParent(cmd)

	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the starting thread ends, so that thread must outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := errors.Join(<-started, out.Close()); err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Ended reports whether the program has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait blocks until the program has ended, and returns how it did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends sig, unless the program has ended.
func (p *Process) Signal(sig os.Signal) {
	_ = p.cmd.Process.Signal(sig) // it fails only for a process that is gone
}

// Kill ends the program as kill -9 does, and waits for that.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Tail returns the last n lines of the log.
func (p *Process) Tail(n int) string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
