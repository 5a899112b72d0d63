package rest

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
	"headway/web/service"
)

const (
	maxLogPods = 20
	// maxLogLine is where a line is broken in two.
	maxLogLine = 256 << 10
)

type logsQuery struct {
	resourceQuery

	Pod          string `path:"podName" query:"podName"`
	Container    string `query:"container"`
	TailLines    int64  `query:"tailLines"`
	SinceSeconds int64  `query:"sinceSeconds"`
	Follow       bool   `query:"follow"`
	Previous     bool   `query:"previous"`
	// Filter keeps the lines that contain it, or after a "!" those that do not.
	Filter    string `query:"filter"`
	MatchCase bool   `query:"matchCase"`
}

// LogLine is one line of a pod's log. An empty one with Last set ends the stream.
type LogLine struct {
	Content      string    `json:"content"`
	PodName      string    `json:"podName"`
	TimeStamp    time.Time `json:"timeStamp"`
	TimeStampStr string    `json:"timeStampStr"`
	Last         bool      `json:"last"`
}

func (q logsQuery) wants(line string) bool {
	text, negated := strings.CutPrefix(q.Filter, "!")
	if !q.MatchCase {
		line, text = strings.ToLower(line), strings.ToLower(text)
	}
	return text == "" || strings.Contains(line, text) != negated
}

// pods returns the app's pods that are, or are under, an object that the query names.
func (q logsQuery) pods(tree []*model.Node) ([]model.Ref, error) {
	wanted := q.resourceQuery
	if q.Pod != "" {
		wanted = resourceQuery{Kind: "Pod", Namespace: q.Namespace, Name: q.Pod}
	}
	var pods []model.Ref
	inside := map[*model.Node]bool{}
	for node, parent := range walk(slices.DeleteFunc(slices.Clone(tree), func(root *model.Node) bool { return root.Orphan })) {
		inside[node] = inside[parent] || wanted.matches(node.Ref)
		if inside[node] && node.Ref.Is("", "Pod") && node.UID != "" {
			pods = append(pods, node.Ref)
		}
	}
	switch {
	case len(pods) == 0:
		return nil, model.Errorf(model.NotFound, "the app has no pod that fits")
	case len(pods) > maxLogPods:
		return nil, model.Errorf(model.Invalid, "%d pods fit, and the limit is %d: name a pod, or a kind and a resource", len(pods), maxLogPods)
	}
	return pods, nil
}

// getLogs goes on with the other pods when one has no log, and reports that one at the end.
func (a resourceRoutes) getLogs(ctx context.Context, q logsQuery, out *stream[LogLine]) error {
	pods, err := q.pods(a.resources.Tree(ctx, service.AppOf(ctx).ID))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines, failures := make(chan LogLine), make([]error, len(pods))
	go func() {
		defer close(lines)
		var readers sync.WaitGroup
		for i, pod := range pods {
			readers.Go(func() {
				if err := a.readLog(ctx, q, pod, lines); err != nil {
					failures[i] = fmt.Errorf("%s: %w", pod.Short(), err)
				}
			})
		}
		readers.Wait()
	}()
	if err := relay(lines, out); err != nil {
		return err
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	now := time.Now().UTC()
	return out.send(LogLine{Last: true, TimeStamp: now, TimeStampStr: now.Format(time.RFC3339Nano)})
}

func relay(lines <-chan LogLine, out *stream[LogLine]) (err error) {
	for err == nil {
		select {
		case line, more := <-lines:
			if !more {
				return nil
			}
			err = out.send(line)
		case <-time.After(heartbeat):
			err = out.ping()
		}
	}
	return err
}

func (a resourceRoutes) readLog(ctx context.Context, q logsQuery, pod model.Ref, lines chan<- LogLine) error {
	log, err := a.resources.Logs(ctx, service.AppOf(ctx).ID, model.LogRequest{
		Pod: pod, Container: q.Container, Previous: q.Previous, Follow: q.Follow, Timestamps: true, TailLines: q.TailLines, SinceSeconds: q.SinceSeconds,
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
		line.Content = string(data)
		stamp, content, _ := strings.Cut(line.Content, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			line.Content, line.TimeStamp, line.TimeStampStr = content, at, stamp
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
