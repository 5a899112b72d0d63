package diagnose

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

const (
	maxEvents   = 3
	maxLogLines = 20
	// maxEvidence is in bytes, of one event or log.
	maxEvidence = 4 << 10
	// logTimeout keeps a node that does not answer from holding up the diagnosis.
	logTimeout = 3 * time.Second
)

// events are those of one object, newest first.
type events []model.Event

// events leaves out those of an earlier object of the same name.
func (s *search) events(ctx context.Context, obj *unstructured.Unstructured) events {
	all, err := s.cluster.Events(ctx, manifest.RefOf(obj))
	if err != nil {
		return nil
	}
	created := obj.GetCreationTimestamp().Time
	own := events(all).where(func(e model.Event) bool { return !e.Last.Before(created) })
	slices.SortStableFunc(own, func(a, b model.Event) int { return b.Last.Compare(a.Last) })
	return own
}

func (es events) where(keep func(model.Event) bool) events {
	return slices.DeleteFunc(slices.Clone(es), func(e model.Event) bool { return !keep(e) })
}

func (es events) of(reasons ...string) events {
	return es.where(func(e model.Event) bool { return slices.Contains(reasons, e.Reason) })
}

func (es events) saying(words string) events {
	return es.where(func(e model.Event) bool { return strings.Contains(e.Message, words) })
}

func (es events) warnings() events { return es.where(func(e model.Event) bool { return e.Warning }) }

// message returns that of the newest.
func (es events) message() string {
	if len(es) == 0 {
		return ""
	}
	return es[0].Message
}

func (es events) evidence() []model.Evidence {
	var evidence []model.Evidence
	for _, e := range es[:min(len(es), maxEvents)] {
		title := "Event " + e.Reason
		if e.Count > 1 {
			title += fmt.Sprintf(" (%d times)", e.Count)
		}
		evidence = append(evidence, model.Evidence{Title: title, Ref: e.Ref, Text: head(e.Message), Time: e.Last})
	}
	return evidence
}

func note(title string, ref model.Ref, text string) model.Evidence {
	return model.Evidence{Title: title, Ref: ref, Text: head(text)}
}

func head(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxEvidence)], "") }

// log returns the last lines that a container wrote, if they can be had.
func (s *search) log(ctx context.Context, pod model.Ref, container string, previous bool) []model.Evidence {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	stream, err := s.cluster.Logs(ctx, model.LogRequest{Pod: pod, Container: container, Previous: previous, TailLines: maxLogLines})
	if err != nil {
		return nil
	}
	defer func() { _ = stream.Close() }()
	data, _ := io.ReadAll(io.LimitReader(stream, 1<<20)) // What came before a failure is still worth showing.
	lines := strings.TrimRight(strings.ToValidUTF8(string(data[max(0, len(data)-maxEvidence):]), ""), "\n")
	if lines == "" {
		return nil
	}
	return []model.Evidence{{Title: "Log of container " + container, Ref: pod, Text: lines, Log: true}}
}
