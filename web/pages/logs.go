package pages

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
	"headway/web/service"
)

// logLines is as many as the browser keeps.
const logLines = 5000

// logsPane stays with one pod while the socket lasts, even once that pod has gone: its last lines may be all that says why.
func logsPane(v *visit, pods []*model.Node) templ.Component {
	logs := views.Logs{Denied: v.whyNot(service.ReadLogs.Permission, v.app), Container: v.form.Get("container"), Previous: v.flag("previous")}
	if len(pods) > 1 || v.form.Get("pod") == allPods {
		logs.Pods = []views.Option{{Value: allPods, Label: "All pods"}}
	}
	if v.form.Get("pod") == allPods && logs.Denied == "" {
		return views.LogsPane(ofAllPods(v, logs, pods))
	}
	if v.memory.pod.IsZero() && len(pods) > 0 {
		v.memory.pod = pods[max(slices.IndexFunc(pods, func(pod *model.Node) bool { return pod.Ref.Name == v.form.Get("pod") }), 0)].Ref
	}
	followed := v.memory.pod
	v.memory.shareable = false
	if logs.Denied != "" || followed.IsZero() {
		return views.LogsPane(logs)
	}
	logs.Pod, logs.Gone = followed.Name, true
	// With none named, the log is that of the container that fails when it is opened.
	logs.Path = v.appPath("/logs", "node", followed.Key(), "container", logs.Container, "previous", views.When(logs.Previous, "true"))
	logs.Container = cmp.Or(logs.Container, load(v, "container", nil, time.Hour, func(ctx context.Context) (model.Container, error) {
		return v.service.Resources.Container(ctx, v.app.ID, followed, "")
	}).Value.Name)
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

const (
	allPods = "all"
	// mostPods is how many logs one pane follows at once.
	mostPods = 20
)

func ofAllPods(v *visit, logs views.Logs, pods []*model.Node) views.Logs {
	logs.Pod, logs.Path = allPods, v.appPath("/logs", "node", v.form.Get("node"), "pod", allPods, "container", logs.Container, "previous", views.When(logs.Previous, "true"))
	for _, pod := range pods {
		logs.Pods = append(logs.Pods, views.Option{Value: pod.Ref.Name, Label: pod.Ref.Name})
	}
	if len(pods) > 0 {
		logs.Containers = append([]views.Option{{Label: "Each pod's main container"}}, containerOptions(v, pods[0])...)
	}
	return logs
}

func containerOptions(v *visit, pod *model.Node) (options []views.Option) {
	if detail := loadDetail(v, pod.Ref, pod); detail.Have {
		for _, name := range detail.Value.Containers {
			options = append(options, views.Option{Value: name, Label: name})
		}
	}
	return options
}
