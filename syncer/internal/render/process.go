package render

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/script/isolate"
	"headway/syncer/internal/source"
)

const (
	retryPastLimit = 5 * time.Minute
	retryCrashed   = 15 * time.Second
)

// exhaustedError is a render that was ended from outside. A busy machine can cause it, so it is tried again later.
type exhaustedError struct {
	text  string
	retry time.Duration
}

func (e *exhaustedError) Error() string { return e.text }

// errGone is a process that died while it was idle, which is no fault of the job.
var errGone = errors.New("the render process had ended")

// process is a child that runs one job at a time.
type process struct {
	cmd       *exec.Cmd
	to        *gob.Encoder
	from      *gob.Decoder
	idleSince time.Time
}

func startProcess() (*process, error) {
	cmd, err := isolate.Command(worker.Argument)
	if err != nil {
		return nil, err
	}
	to, errTo := cmd.StdinPipe()
	from, errFrom := cmd.StdoutPipe()
	if err := errors.Join(errTo, errFrom); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &process{cmd: cmd, to: gob.NewEncoder(to), from: gob.NewDecoder(bufio.NewReader(from))}, nil
}

// run has ended the process if it returns an error.
func (p *process) run(job worker.Job, answer func(worker.Query) worker.Answer) (*worker.Output, error) {
	err := p.to.Encode(job)
	began := false
	for err == nil {
		var message worker.Message
		if err = p.from.Decode(&message); err != nil {
			break
		}
		if message.Query == nil {
			return message.Output, nil
		}
		began = true
		err = p.to.Encode(answer(*message.Query))
	}
	p.end()
	switch {
	case p.cmd.ProcessState.ExitCode() == isolate.ExitMemory:
		return nil, &exhaustedError{fmt.Sprintf("the render needed more memory than the limit of %s; make it smaller, or raise --render-memory", source.Size(job.MemoryBytes)), retryPastLimit}
	case !began && !p.idleSince.IsZero():
		return nil, errGone
	}
	return nil, &exhaustedError{fmt.Sprintf("the render process ended (%s); look for endless recursion, or give Headway more memory", p.cmd.ProcessState), retryCrashed}
}

func (p *process) kill() { _ = p.cmd.Process.Kill() }

// end may be called again.
func (p *process) end() {
	p.kill()
	_ = p.cmd.Wait()
}
