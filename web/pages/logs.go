package pages

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

// logLines is as many as the browser keeps.
const logLines = 5000

// logsPane stays with one pod while the socket lasts, even once that pod has gone: its last lines may be all that says why.
func logsPane(v *visit, pods []*model.Node) templ.Component {
	logs := views.Logs{Denied: v.whyNot(service.ReadLogs.Permission, v.app), Container: v.form.Get("container"), Previous: v.flag("previous")}
	if v.memory.pod.IsZero() && len(pods) > 0 {
		v.memory.pod = pods[max(slices.IndexFunc(pods, func(pod *model.Node) bool { return pod.Ref.Name == v.form.Get("pod") }), 0)].Ref
	}
	followed := v.memory.pod
	if logs.Denied != "" || followed.IsZero() {
		return views.LogsPane(logs)
	}
	logs.Pod, logs.Gone = followed.Name, true
	logs.Path = v.appPath("/logs", "node", followed.Key(), "container", logs.Container, "previous", views.When(logs.Previous, "true"))
	for _, pod := range pods {
		logs.Pods = append(logs.Pods, views.Option{Value: pod.Ref.Name, Label: pod.Ref.Name})
		if pod.Ref == followed {
			logs.Gone, logs.Containers = false, containerOptions(v, pod)
		}
	}
	if logs.Gone && len(pods) > 0 {
		next := pods[0].Ref.Name
		logs.Successor = []views.Action{{Label: "Follow " + next, Link: v.here("pod", next, "previous", "")}}
	}
	return views.LogsPane(logs)
}

func containerOptions(v *visit, pod *model.Node) (options []views.Option) {
	if detail := loadDetail(v, pod.Ref, pod); detail.Have {
		for _, name := range detail.Value.Containers {
			options = append(options, views.Option{Value: name, Label: name})
		}
	}
	return options
}

// serveLogs streams a log as text, to follow or to save.
func (p *Pages) serveLogs(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	req, log, err := openLog(v)
	if err != nil {
		status := auth.Status(err)
		// The pane names the pod already.
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		http.Error(w, sentence(err.Error()), status)
		return
	}
	defer log.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	if !req.Follow {
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": req.Pod.Name + ".log"}))
	}
	if _, err := io.Copy(flusher{w}, log); err != nil {
		_, _ = io.WriteString(w, "\n"+sentence(err.Error())+"\n") // The browser may be what has gone.
	}
}

func openLog(v *visit) (model.LogRequest, io.ReadCloser, error) {
	req := model.LogRequest{Container: v.form.Get("container"), Previous: v.flag("previous"), Follow: v.flag("follow")}
	req.TailLines = views.When[int64](req.Follow, logLines)
	var err error
	if req.Pod, err = model.ParseRef(v.form.Get("node")); err != nil {
		return req, nil, err
	}
	if !req.Pod.Is("", "Pod") {
		pods := podsUnder(findNode(v.service.Resources.Tree(v.ctx, v.app.ID), req.Pod))
		if len(pods) == 0 {
			return req, nil, model.Errorf(model.NotFound, "%s has no pod, and so no log", req.Pod)
		}
		req.Pod = pods[0].Ref
	}
	log, err := v.service.Resources.Logs(v.ctx, v.app.ID, req)
	return req, log, err
}

// flusher sends each piece of a log at once.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(piece []byte) (int, error) {
	n, err := f.w.Write(piece)
	return n, cmp.Or(err, http.NewResponseController(f.w).Flush())
}
