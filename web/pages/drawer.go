package pages

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"

	"github.com/a-h/templ"
	"sigs.k8s.io/yaml"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

// logLines is as many as the browser keeps.
const logLines = 5000

func (v *visit) sees(app string) bool {
	_, err := v.who.App(auth.Get, app)
	return err == nil
}

// drawer shows one object. node is nil if it is not in the tree.
func (v *visit) drawer(ref model.Ref, node *model.Node) *views.Drawer {
	drawer := &views.Drawer{Ref: ref, Node: node, Close: v.here("node", "", "pane", "", "side", "", "pod", "", "container", "", "previous", "", "full", "")}
	labels := []string{"Summary", "Diff", "Manifest", "Events"}
	if len(podsUnder(node)) > 0 || v.form.Get("pane") == "logs" {
		labels = append(labels, "Logs")
	}
	var pane string
	drawer.Panes, pane = v.tabs(v.view, "pane", labels...)
	switch pane {
	case "diff":
		drawer.Pane = views.DiffPane(convert(v.detail(ref, node), func(detail *model.Detail) views.Diffs {
			if diff := detail.Diff; diff != nil && (diff.Before != diff.After || diff.Note != "") {
				return v.diffs([]model.Diff{*diff})
			}
			return views.Diffs{}
		}))
	case "manifest":
		sides, side := v.tabs(v.view, "side", "Live", "Desired")
		drawer.Pane = views.ManifestPane(sides, convert(v.detail(ref, node), func(detail *model.Detail) string {
			if side == "desired" {
				return asYAML(detail.Desired)
			}
			return asYAML(detail.Live)
		}))
	case "events":
		drawer.Pane = views.EventsPane(v.app.ID, v.events(ref))
	case "logs":
		drawer.Pane = v.logsPane(podsUnder(node))
	default:
		drawer.Pane = v.summaryPane(ref, v.detail(ref, node))
	}
	return drawer
}

func (v *visit) detail(ref model.Ref, node *model.Node) views.Loaded[*model.Detail] {
	type stamp struct {
		app       comparison
		health    model.Health
		uid, fact string
	}
	now := stamp{app: comparisonOf(v.app)}
	if node != nil {
		now.health, now.uid, now.fact = node.Health, node.UID, node.Fact
	}
	return load(v, "detail "+ref.Key(), now, shortLife, func(ctx context.Context) (*model.Detail, error) {
		return v.engine.Resource(ctx, v.app.ID, ref)
	})
}

func asYAML(object json.RawMessage) string {
	if len(object) == 0 {
		return ""
	}
	text, _ := yaml.JSONToYAML(object) // The engine wrote this JSON.
	return string(text)
}

func (v *visit) summaryPane(ref model.Ref, detail views.Loaded[*model.Detail]) templ.Component {
	summary := views.Summary{App: v.app.ID, Detail: detail}
	if !detail.Have {
		return views.SummaryPane(summary)
	}
	summary.Remedies = v.remedies(v.app, detail.Value.Cause)
	for _, action := range detail.Value.Actions {
		summary.Actions = append(summary.Actions, views.Action{
			ID: "act-" + string(action), Label: wordsFor(action).label, Denied: v.whyNoChange(auth.RunAction(ref, action), v.app),
			Dialog: v.appPath("/act", "node", ref.Key(), "action", string(action)),
		})
	}
	if detail.Value.Live != nil {
		_ = json.Unmarshal(detail.Value.Live, &summary.Live) // A field of another shape is left out, and the rest is read.
		summary.Removals = []views.Action{
			v.remedy(v.app, model.Remedy{Action: model.RemedyDeleteResource, Ref: ref}),
			v.remedy(v.app, model.Remedy{Action: model.RemedyForceDelete, Ref: ref}),
		}
		summary.Removals[0].ID, summary.Removals[0].Label = "delete-object", "Delete"
		summary.Removals[1].ID, summary.Removals[1].Label = "force-delete-object", "Force delete"
	}
	return views.SummaryPane(summary)
}

func (v *visit) logsPane(pods []*model.Node) templ.Component {
	logs := views.Logs{Denied: v.whyNot(auth.Logs, v.app), Previous: v.flag("previous")}
	if logs.Denied != "" || len(pods) == 0 {
		return views.LogsPane(logs)
	}
	pod := pods[max(slices.IndexFunc(pods, func(pod *model.Node) bool { return pod.Ref.Name == v.form.Get("pod") }), 0)]
	logs.Pod = pod.Ref.Name
	for _, pod := range pods {
		logs.Pods = append(logs.Pods, views.Option{Value: pod.Ref.Name, Label: pod.Ref.Name})
	}
	if detail := v.detail(pod.Ref, pod); detail.Have {
		for _, name := range detail.Value.Containers {
			logs.Containers = append(logs.Containers, views.Option{Value: name, Label: name})
		}
	}
	logs.Container = v.form.Get("container")
	logs.Path = v.appPath("/logs", "node", pod.Ref.Key(), "container", logs.Container, "previous", views.When(logs.Previous, "true"))
	return views.LogsPane(logs)
}

// serveLogs streams a log as text, to follow or to save.
func (p *Pages) serveLogs(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	req, log, err := v.openLog()
	if err != nil {
		http.Error(w, sentence(err.Error()), auth.Status(err))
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

func (v *visit) openLog() (model.LogRequest, io.ReadCloser, error) {
	req := model.LogRequest{Container: v.form.Get("container"), Previous: v.flag("previous"), Follow: v.flag("follow")}
	req.TailLines = views.When[int64](req.Follow, logLines)
	var err error
	if req.Pod, err = model.ParseRef(v.form.Get("node")); err != nil {
		return req, nil, err
	}
	if !req.Pod.Is("", "Pod") {
		pods := podsUnder(findNode(v.engine.Tree(v.app.ID), req.Pod))
		if len(pods) == 0 {
			return req, nil, model.Errorf(model.NotFound, "%s has no pod, and so no log", req.Pod)
		}
		req.Pod = pods[0].Ref
	}
	log, err := v.engine.Logs(v.ctx, v.app.ID, req)
	return req, log, err
}

// flusher sends each piece of a log at once.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(piece []byte) (int, error) {
	n, err := f.w.Write(piece)
	return n, cmp.Or(err, http.NewResponseController(f.w).Flush())
}

// actionWords are a workload action's button, its warning, and its outcome.
type actionWords struct{ label, effect, done string }

func wordsFor(action model.ResourceAction) actionWords {
	return cmp.Or(map[model.ResourceAction]actionWords{
		model.ActionRestart:   {"Restart", "Its pods are replaced, as its update strategy says. Nothing is deleted from the app.", "Restarting"},
		model.ActionScale:     {"Scale", "If git sets the number of replicas, the next sync puts it back.", "Scaled"},
		model.ActionPause:     {"Pause", "Changes to its pods are not rolled out until it is resumed.", "Paused"},
		model.ActionSuspend:   {"Suspend", "It starts nothing new until it is resumed.", "Suspended"},
		model.ActionResume:    {"Resume", "It carries on from where it was stopped.", "Resumed"},
		model.ActionCreateJob: {"Run now", "A Job is started from its template, outside the schedule.", "Started a Job from"},
	}[action], actionWords{string(action), "", "Changed"})
}

func (v *visit) askAct() (templ.Component, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return nil, err
	}
	detail, err := v.engine.Resource(v.ctx, v.app.ID, ref)
	if err != nil {
		return nil, err
	}
	action := model.ResourceAction(v.form.Get("action"))
	if !slices.Contains(detail.Actions, action) {
		return nil, model.Errorf(model.Invalid, "%s has no such action now", ref)
	}
	words := wordsFor(action)
	ask := views.Confirmation{Text: words.effect, Dialog: views.Dialog{
		Title: words.label + ": " + ref.Short(), Submit: words.label, Post: v.appPath("/act", "node", ref.Key(), "action", string(action)),
	}}
	if action == model.ActionScale {
		var live struct{ Spec struct{ Replicas int64 } }
		if err := json.Unmarshal(detail.Live, &live); err != nil {
			return nil, err
		}
		ask.Replicas = &live.Spec.Replicas
	}
	return views.Confirm(ask), nil
}

func (v *visit) act() (outcome, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return outcome{}, err
	}
	req := model.ActionRequest{Ref: ref, Action: model.ResourceAction(v.form.Get("action"))}
	if req.Action == model.ActionScale {
		replicas, err := strconv.ParseInt(v.form.Get("replicas"), 10, 32)
		if err != nil || replicas < 0 {
			return outcome{}, model.Errorf(model.Invalid, "the number of replicas must be a whole number, 0 or more")
		}
		req.Replicas = int32(replicas)
	}
	return outcome{said: wordsFor(req.Action).done + " " + ref.Short() + "."}, v.engine.Act(v.ctx, v.app.ID, req)
}
