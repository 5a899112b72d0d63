package pages

import (
	"context"
	"encoding/json"

	"github.com/a-h/templ"
	"sigs.k8s.io/yaml"

	"headway/syncer/model"
	"headway/views"
)

// drawerFor shows one object. node is nil if it is not in the tree.
func drawerFor(v *visit, ref model.Ref, node *model.Node) *views.Drawer {
	drawer := &views.Drawer{Ref: ref, Node: node, Close: v.here("node", "", "pane", "", "side", "", "pod", "", "container", "", "previous", "", "full", "")}
	labels := []string{"Summary", "Diff", "Manifest", "Events"}
	if len(podsUnder(node)) > 0 || v.form.Get("pane") == "logs" {
		labels = append(labels, "Logs")
	}
	var pane string
	drawer.Panes, pane = v.tabs(v.view, "pane", labels...)
	switch pane {
	case "diff":
		drawer.Pane = views.DiffPane(trustOf(v.app), convert(loadDetail(v, ref, node), func(detail *model.Detail) views.Diffs {
			if diff := detail.Diff; diff != nil && (diff.Before != diff.After || diff.Note != "") {
				return v.diffsView([]model.Diff{*diff})
			}
			return views.Diffs{}
		}))
	case "manifest":
		sides, side := v.tabs(v.view, "side", "Live", "Desired")
		drawer.Pane = views.ManifestPane(sides, convert(loadDetail(v, ref, node), func(detail *model.Detail) string {
			if side == "desired" {
				return asYAML(detail.Desired)
			}
			return asYAML(detail.Live)
		}))
	case "events":
		drawer.Pane = views.EventsPane(v.app.ID, loadEvents(v, ref))
	case "logs":
		drawer.Pane = logsPane(v, podsUnder(node))
	default:
		drawer.Pane = summaryPane(v, ref, loadDetail(v, ref, node))
	}
	return drawer
}

func loadDetail(v *visit, ref model.Ref, node *model.Node) views.Loaded[*model.Detail] {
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

func summaryPane(v *visit, ref model.Ref, detail views.Loaded[*model.Detail]) templ.Component {
	summary := views.Summary{App: v.app.ID, Detail: detail}
	if !detail.Have {
		return views.SummaryPane(summary)
	}
	summary.Remedies = v.remedies(v.app, detail.Value.Cause)
	for _, action := range detail.Value.Actions {
		summary.Actions = append(summary.Actions, actionButton(v, ref, action))
	}
	if detail.Value.Live != nil {
		_ = json.Unmarshal(detail.Value.Live, &summary.Live) // A field of another shape is left out, and the rest is read.
		summary.Links = deepLinks(v, ref.Key(), detail.Value.Live)
		summary.Actions = append(summary.Actions, regenerateButtons(v, ref, detail.Value)...)
		summary.Removals = []views.Action{
			v.remedy(v.app, model.Remedy{Action: model.RemedyDeleteResource, Ref: ref}),
			v.remedy(v.app, model.Remedy{Action: model.RemedyForceDelete, Ref: ref}),
		}
		summary.Removals[0].ID, summary.Removals[0].Label = "delete-object", "Delete"
		summary.Removals[1].ID, summary.Removals[1].Label = "force-delete-object", "Force delete"
	}
	return views.SummaryPane(summary)
}
