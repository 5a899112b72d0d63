package argo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

const (
	maxLogPods = 20
	// maxLogLine is where a line is broken in two.
	maxLogLine = 256 << 10
)

type logsQuery struct {
	AppName      string `json:"name" pb:"1"`
	AppNamespace string `json:"appNamespace,omitempty" pb:"15"`
	Project      string `json:"project,omitempty" pb:"16"`
	Namespace    string `json:"namespace,omitempty" pb:"2"`
	Pod          string `json:"podName,omitempty" pb:"3"`
	Kind         string `json:"kind,omitempty" pb:"11"`
	Group        string `json:"group,omitempty" pb:"12"`
	Name         string `json:"resourceName,omitempty" pb:"13"`
	logOptions
}

type logOptions struct {
	Container    string    `json:"container,omitempty" pb:"4"`
	SinceSeconds int64     `json:"sinceSeconds,omitempty" pb:"5"`
	SinceTime    time.Time `json:"sinceTime,omitzero" pb:"6"`
	TailLines    int64     `json:"tailLines,omitempty" pb:"7"`
	Follow       bool      `json:"follow,omitempty" pb:"8"`
	// UntilTime is in the form of RFC 3339.
	UntilTime string `json:"untilTime,omitempty" pb:"9"`
	// Filter keeps the lines that contain it, or after a "!" those that do not.
	Filter    string `json:"filter,omitempty" pb:"10"`
	Previous  bool   `json:"previous,omitempty" pb:"14"`
	MatchCase bool   `json:"matchCase,omitempty" pb:"17"`
}

func (q logsQuery) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

// LogLine is one line of a pod's log. An empty one with Last set ends the stream.
type LogLine struct {
	Content      string    `json:"content" pb:"1"`
	TimeStamp    time.Time `json:"timeStamp" pb:"2"`
	Last         bool      `json:"last" pb:"3"`
	TimeStampStr string    `json:"timeStampStr" pb:"4"`
	PodName      string    `json:"podName" pb:"5"`
}

func (q logOptions) wants(line string) bool {
	text, negated := strings.CutPrefix(q.Filter, "!")
	if !q.MatchCase {
		line, text = strings.ToLower(line), strings.ToLower(text)
	}
	return text == "" || strings.Contains(line, text) != negated
}

// pods returns the app's pods that are, or are under, an object that the query names.
func (q logsQuery) pods(tree []*model.Node) ([]model.Ref, error) {
	wanted := ObjectName{Group: q.Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}
	if q.Pod != "" {
		wanted = ObjectName{Kind: "Pod", Namespace: q.Namespace, Name: q.Pod}
	}
	var pods []model.Ref
	inside, found := map[*model.Node]bool{}, false
	for node, parent := range walk(slices.DeleteFunc(slices.Clone(tree), func(root *model.Node) bool { return root.Orphan })) {
		inside[node] = inside[parent] || wanted.matches(node.Ref)
		if found = found || inside[node]; inside[node] && node.Ref.Is("", "Pod") && node.UID != "" {
			pods = append(pods, node.Ref)
		}
	}
	switch {
	case !found && wanted.Name != "":
		return nil, model.Errorf(model.NotFound, "the app has no object %s", wanted.Name)
	case len(pods) > maxLogPods:
		return nil, model.Errorf(model.Invalid, "%d pods fit, and the limit is %d: name a pod, or a kind and a resource", len(pods), maxLogPods)
	}
	return pods, nil
}

// logs goes on with the other pods when one has no log, and reports that one at the end.
func (a resources) logs(ctx context.Context, q logsQuery, out rpc.Stream[LogLine]) error {
	pods, err := q.pods(a.Resources.Tree(ctx, service.AppOf(ctx).ID))
	if len(pods) == 0 {
		return err
	}
	until, err := time.Parse(time.RFC3339Nano, q.UntilTime)
	if err != nil && q.UntilTime != "" {
		return model.Errorf(model.Invalid, "untilTime must be a time such as 2030-01-31T12:00:00Z, not %q", q.UntilTime)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines, failures := make(chan LogLine), make([]error, len(pods))
	go func() {
		defer close(lines)
		var readers sync.WaitGroup
		for i, pod := range pods {
			readers.Go(func() {
				if err := a.readLog(ctx, q.logOptions, pod, until, lines); err != nil {
					failures[i] = fmt.Errorf("%s: %w", pod.Short(), err)
				}
			})
		}
		readers.Wait()
	}()
	if err := out.Relay(ctx, lines); err != nil {
		return err
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	now := time.Now().UTC()
	return out.Send(LogLine{Last: true, TimeStamp: now, TimeStampStr: now.Format(time.RFC3339Nano)})
}

// readLog stops at the first line after until, unless that is zero.
func (a resources) readLog(ctx context.Context, q logOptions, pod model.Ref, until time.Time, lines chan<- LogLine) error {
	log, err := a.Resources.Logs(ctx, service.AppOf(ctx).ID, model.LogRequest{
		Pod: pod, Container: q.Container, Previous: q.Previous, Follow: q.Follow, Timestamps: true,
		TailLines: q.TailLines, SinceSeconds: q.SinceSeconds, SinceTime: q.SinceTime,
	})
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	reader := bufio.NewReaderSize(log, maxLogLine)
	line := LogLine{PodName: pod.Name}
	for {
		data, _, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line.Content = strings.ToValidUTF8(string(data), "\uFFFD")
		stamp, content, _ := strings.Cut(line.Content, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			line.Content, line.TimeStamp, line.TimeStampStr = content, at, stamp
		}
		if !until.IsZero() && line.TimeStamp.After(until) {
			return nil
		}
		if !q.wants(line.Content) {
			continue
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return nil
		}
	}
}
