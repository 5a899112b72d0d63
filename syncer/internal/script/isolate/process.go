package isolate

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// stallAllowance is how long a process may be kept from running, by a busy machine, before it counts as stuck.
const stallAllowance = 30 * time.Second

// errDiedIdle is a process that ended between two calls, which is no fault of the second.
var errDiedIdle = errors.New("the process had ended")

// outOfMemory matches the last words of a Go program that was refused memory. The last is the race detector's way to say it.
var outOfMemory = regexp.MustCompile(`out of memory|cannot allocate memory|stack exceeds|failed to allocate|address space collisions`)

// Command returns a command that runs this binary with one argument, and none of its environment.
func Command(argument string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: self, Args: []string{self, argument}, Dir: os.TempDir()}
	if runtime.GOOS == "linux" {
		// This is the running program even after an upgrade has replaced its file.
		cmd.Path, cmd.Dir = "/proc/self/exe", "/"
	}
	// With no PATH there is no git or helm to find. The second thread is for Guard.
	cmd.Env = []string{"GOMAXPROCS=2"}
	return cmd, nil
}

// answer is a function's result as JSON, or the text of its error.
type answer struct {
	Data   []byte
	Failed bool
}

// process is a child that runs one call at a time.
type process struct {
	cmd    *exec.Cmd
	limits Limits
	to     *gob.Encoder
	from   *gob.Decoder
	stderr io.Reader
	// retirement is set once the process has been idle.
	retirement *time.Timer
}

// start returns once the process is ready, so that its start does not count as a slow call.
func start(ctx context.Context, argument string, limits Limits, env []string) (*process, error) {
	failed := func(err error) (*process, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, &StoppedError{Reason: "could not be run, since no process could be started: " + err.Error()}
	}
	cmd, err := Command(argument)
	if err != nil {
		return failed(err)
	}
	// A stack trace could fill the pipe, and each arena of the C library takes 64 MiB of the capped address space.
	cmd.Env = slices.Concat(env, cmd.Env, []string{"GOTRACEBACK=none", "MALLOC_ARENA_MAX=1"})
	if zone, ok := os.LookupEnv("TZ"); ok {
		cmd.Env = append(cmd.Env, "TZ="+zone)
	}
	to, errTo := cmd.StdinPipe()
	from, errFrom := cmd.StdoutPipe()
	stderr, errStderr := cmd.StderrPipe()
	if err := errors.Join(errTo, errFrom, errStderr); err != nil {
		return failed(err)
	}
	if err := cmd.Start(); err != nil {
		return failed(err)
	}
	p := &process{cmd: cmd, limits: limits, to: gob.NewEncoder(to), from: gob.NewDecoder(bufio.NewReader(from)), stderr: stderr}
	starting, cancel := context.WithTimeout(ctx, stallAllowance)
	defer cancel()
	spare := context.AfterFunc(starting, p.kill)
	if err := p.from.Decode(&answer{}); !spare() || err != nil {
		p.end()
		return failed(errors.New(cmd.ProcessState.String()))
	}
	return p, nil
}

// call has ended the process if it returns an error.
func (p *process) call(request []byte) (answer, error) {
	var result answer
	err := p.to.Encode(request)
	sent := err == nil
	if sent {
		if err = p.from.Decode(&result); err == nil {
			return result, nil
		}
	}
	p.kill()
	lastWords, _ := io.ReadAll(io.LimitReader(p.stderr, 4096))
	p.end()
	switch code := p.cmd.ProcessState.ExitCode(); {
	case code == ExitMemory, outOfMemory.Match(lastWords):
		return result, &StoppedError{Reason: fmt.Sprintf("needed more memory than the limit of %d MiB", p.limits.MemoryBytes>>20)}
	case code == exitCPU:
		return result, p.limits.tooSlow()
	case !sent && p.retirement != nil:
		return result, errDiedIdle
	}
	return result, &StoppedError{Reason: fmt.Sprintf("ended the process that ran it (%s)", p.cmd.ProcessState)}
}

func (l Limits) tooSlow() error {
	return &StoppedError{Reason: fmt.Sprintf("did not end within %s", l.CPU)}
}

func (p *process) kill() { _ = p.cmd.Process.Kill() }

// end may be called again.
func (p *process) end() {
	p.kill()
	_ = p.cmd.Wait()
}
