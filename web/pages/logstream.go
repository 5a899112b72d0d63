package pages

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"sync"
	"time"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

// logStream writes the logs of one pod, or of several with each line under its pod's name. It is safe for concurrent use.
type logStream struct {
	*visit
	req  model.LogRequest
	node model.Ref
	all  bool

	mu sync.Mutex
	w  http.ResponseWriter
}

// serveLogs streams a log as text, to follow or to save.
func (p *Pages) serveLogs(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	s := &logStream{visit: v, w: w, all: v.form.Get("pod") == allPods, req: model.LogRequest{Container: v.form.Get("container"), Previous: v.flag("previous")}}
	var err error
	if s.node, err = model.ParseRef(v.form.Get("node")); err != nil {
		http.Error(w, model.Sentence(err.Error()), auth.Status(err))
		return
	}
	pods := s.pods()
	if len(pods) == 0 {
		http.Error(w, views.When(s.node.Is("", "Pod"), "The pod is gone.")+views.When(!s.node.Is("", "Pod"), s.node.Short()+" has no pod, and so no log."), http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	if v.flag("follow") {
		s.req.TailLines = int64(logLines / min(len(pods), mostPods))
	} else {
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": s.node.Name + ".log"}))
	}
	switch {
	case !v.flag("follow") || s.req.Previous:
		for _, pod := range pods {
			s.report(pod, s.copy(pod))
		}
	case s.all:
		s.followAll()
	default:
		s.follow(v.ctx, pods[0])
	}
}

// pods are those in trouble first.
func (s *logStream) pods() (refs []model.Ref) {
	for _, pod := range podsUnder(findNode(s.service.Resources.Tree(s.ctx, s.app.ID), s.node)) {
		if s.all || len(refs) == 0 {
			refs = append(refs, pod.Ref)
		}
	}
	return refs
}

func (s *logStream) write(pod model.Ref, line service.LogLine) {
	if line.Remark {
		line.Text = "— " + line.Text
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = fmt.Fprintln(s.w, views.When(s.all, pod.Name+" ")+line.Text) // The request ends when the browser has gone.
	if s.flag("follow") {
		_ = http.NewResponseController(s.w).Flush()
	}
}

func (s *logStream) report(pod model.Ref, err error) {
	if err != nil {
		s.write(pod, service.LogLine{Text: model.Sentence(err.Error()), Remark: true})
	}
}

func (s *logStream) copy(pod model.Ref) error {
	c, err := s.service.Resources.Container(s.ctx, s.app.ID, pod, s.req.Container)
	if err != nil {
		return err
	}
	req := s.req
	req.Pod, req.Container = pod, c.Name
	log, err := s.service.Resources.Logs(s.ctx, s.app.ID, req)
	if err != nil {
		return err
	}
	defer log.Close()
	return service.EachLine(log, func(text string) { s.write(pod, service.LogLine{Text: text}) })
}

func (s *logStream) follow(ctx context.Context, pod model.Ref) {
	req := s.req
	req.Pod = pod
	s.report(pod, s.service.Resources.FollowLog(ctx, s.app.ID, req, func(line service.LogLine) { s.write(pod, line) }))
}

// followAll takes up the pods that come later too, for as long as the request lasts.
func (s *logStream) followAll() {
	var followers sync.WaitGroup
	defer followers.Wait()
	places, begun, told := make(chan struct{}, mostPods), map[model.Ref]bool{}, false
	for {
		for _, pod := range s.pods() {
			switch {
			case begun[pod]:
			case len(places) < mostPods:
				places <- struct{}{}
				begun[pod] = true
				followers.Go(func() {
					s.follow(s.ctx, pod)
					<-places
				})
			case !told:
				told = true
				s.report(pod, fmt.Errorf("only %d pods are followed at once, and this is one of the rest", mostPods))
			}
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
