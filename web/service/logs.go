package service

import (
	"bufio"
	"context"
	"io"
	"time"

	"headway/syncer/model"
	"headway/web/auth"
)

// Logs needs the permissions to see the app and its logs, for as long as the log is read.
func (s *Resources) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission, ReadLogs.Permission); err != nil {
		return nil, err
	}
	log, err := s.engine.Logs(ctx, id, req)
	if err != nil {
		return nil, err
	}
	return checkedLog{ReadCloser: log, check: func() error {
		caller, err := auth.From(ctx).Recheck(ctx)
		if err != nil {
			return err
		}
		return s.apps.need(caller.Context(ctx), id, GetApp.Permission, ReadLogs.Permission)
	}}, nil
}

type checkedLog struct {
	io.ReadCloser

	check func() error
}

// Read checks after reading, since a followed log may have been silent for hours.
func (l checkedLog) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	if denied := l.check(); denied != nil {
		return 0, denied
	}
	return n, err
}

// Container returns the state of one of a pod's. With no name it picks the one that fails, or else the default one.
func (s *Resources) Container(ctx context.Context, id string, pod model.Ref, name string) (model.Container, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return model.Container{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return s.engine.Container(ctx, id, pod, name)
}

// LogLine is a line of a container's log, or with Remark a sentence of Headway's on what has become of the container.
type LogLine struct {
	Text   string
	Remark bool
}

// FollowLog goes on through the container's start and its restarts, and through outages of the cluster.
// It returns once the container will not run again, or the caller may no longer read it.
func (s *Resources) FollowLog(ctx context.Context, id string, req model.LogRequest, emit func(LogLine)) error {
	f := &follower{Resources: s, app: id, req: req, emit: emit, run: -1}
	f.req.Follow = true
	for {
		caller, err := auth.From(ctx).Recheck(ctx)
		if err == nil {
			err = s.apps.need(caller.Context(ctx), id, GetApp.Permission, ReadLogs.Permission)
		}
		if err != nil || f.step(ctx) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

type follower struct {
	*Resources
	app  string
	req  model.LogRequest
	emit func(LogLine)
	// run is the count of restarts at which the log was last read, and brokenAt when that reading broke off, if it did.
	run      int32
	brokenAt time.Time
	remarked string
}

func (f *follower) remark(text string) {
	if text != f.remarked {
		f.remarked = text
		f.emit(LogLine{Text: text, Remark: true})
	}
}

// step reads what there is to read, and reports whether that was the end.
func (f *follower) step(ctx context.Context) (over bool) {
	c, err := f.Container(ctx, f.app, f.req.Pod, f.req.Container)
	switch code := model.CodeOf(err); {
	case code == model.NotFound:
		f.remark("The pod is gone.")
		return true
	case code == model.Invalid:
		f.remark(model.Sentence(err.Error()))
		return true
	case err != nil:
		f.remark("The cluster cannot be reached. The log goes on when it is back.")
		return false
	}
	f.req.Container = c.Name
	switch {
	case c.HasLog && (c.Restarts != f.run || !f.brokenAt.IsZero()):
		f.read(ctx, c)
		return false
	case c.Over:
		f.remark("The container " + c.Name + " has ended.")
	case !c.HasLog:
		f.remark("The container " + c.Name + " has not started: " + c.Waiting + ".")
	}
	return c.Over
}

func (f *follower) read(ctx context.Context, c model.Container) {
	req := f.req
	if c.Restarts == f.run {
		req.SinceTime = f.brokenAt
	}
	log, err := f.Logs(ctx, f.app, req)
	if err != nil {
		f.remark(model.Sentence("The log cannot be read yet: " + err.Error()))
		return
	}
	defer log.Close()
	if f.run >= 0 && c.Restarts != f.run {
		f.remark("The container " + c.Name + " has restarted.")
	}
	f.run, f.brokenAt = c.Restarts, time.Time{}
	err = EachLine(log, func(text string) {
		f.remarked = ""
		f.emit(LogLine{Text: text})
	})
	if err != nil {
		f.brokenAt = time.Now()
	}
}

// EachLine reads a log to its end. It breaks a line that is longer than 1 MiB.
func EachLine(log io.Reader, emit func(string)) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 2<<20)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF || len(data) > 1<<20)
	})
	for lines.Scan() {
		emit(lines.Text())
	}
	return lines.Err()
}
