package pages

import (
	"context"
	"encoding/json"

	"github.com/a-h/templ"
	"sigs.k8s.io/yaml"

	"headway/syncer/model"
	"headway/views"
)

func (v *visit) sees(app string) bool {
	_, err := v.service.Apps.Get(v.ctx, app)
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
		return v.service.Resources.Resource(ctx, v.app.ID, ref)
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
		summary.Actions = append(summary.Actions, v.actionButton(ref, action))
	}
	if detail.Value.Live != nil {
		_ = json.Unmarshal(detail.Value.Live, &summary.Live) // A field of another shape is left out, and the rest is read.
		summary.Actions = append(summary.Actions, v.regenerateButtons(ref, detail.Value)...)
		summary.Removals = []views.Action{
			v.remedy(v.app, model.Remedy{Action: model.RemedyDeleteResource, Ref: ref}),
			v.remedy(v.app, model.Remedy{Action: model.RemedyForceDelete, Ref: ref}),
		}
		summary.Removals[0].ID, summary.Removals[0].Label = "delete-object", "Delete"
		summary.Removals[1].ID, summary.Removals[1].Label = "force-delete-object", "Force delete"
	}
	return views.SummaryPane(summary)
}
