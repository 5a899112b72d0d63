package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
	"headway/web/rpc"
)

func listCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List apps, with what is wrong with each", Args: cobra.NoArgs}
	output := formatFlag(cmd, "name")
	selector := cmd.Flags().StringP("selector", "l", "", "label selector")
	projects := cmd.Flags().StringSliceP("project", "p", nil, "only apps of these projects")
	repo := cmd.Flags().StringP("repo", "r", "", "only apps of the repository with this URL")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query := url.Values{"selector": {*selector}, "projects": *projects, "repo": {*repo}, "appNamespace": {parseName(cmd, "").namespace}}
		if output.structured() {
			list, err := call[rpc.List[*api.Application]](cmd.Context(), c, request{method: http.MethodGet, path: appsPath, query: query})
			if err != nil {
				return err
			}
			return output.print(cmd.OutOrStdout(), list.Items)
		}
		states, err := c.states(cmd.Context(), query)
		if err != nil {
			return err
		}
		t := newTable(cmd.OutOrStdout())
		if output.name != "name" {
			t.row("NAME", "PROJECT", "STATUS", "HEALTH", "REVISION", "NOTE")
		}
		for _, state := range states {
			if output.name == "name" {
				t.row(displayName(state))
			} else {
				t.row(displayName(state), state.Project, string(state.Sync), string(state.Health), shortRevisions(model.RevisionIDs(state.Revisions)), note(state))
			}
		}
		return t.flush()
	}
	return cmd
}

// note is the one thing most worth knowing of an app, if there is any.
func note(state rest.State) string {
	switch {
	case state.Trouble != nil:
		return state.Trouble.String()
	case state.Operation.Running():
		return cmp.Or(state.Operation.Message, string(state.Operation.Kind)+" is running")
	}
	return state.AutoSyncHold
}

func getCommand(c *client) *cobra.Command {
	var (
		output        *format
		refresh       func() url.Values
		showOperation bool
	)
	cmd := oneApp(c, "get APP", "Show an app and its objects", func(cmd *cobra.Command, name appName) error {
		app, err := call[*api.Application](cmd.Context(), c, name.get("", refresh()))
		if err != nil {
			return err
		}
		state, err := call[rest.State](cmd.Context(), c, name.get("/state", nil))
		if err != nil {
			return err
		}
		var stale error
		if len(refresh()) > 0 && !state.StaleSince.IsZero() {
			stale = exitError{exitServer, fmt.Errorf("%s could not be refreshed, so its status is an earlier one: %s", name, state.ComparisonFailure())}
		}
		out := cmd.OutOrStdout()
		if output.structured() {
			return errors.Join(output.print(out, app), stale)
		}
		if err := printApp(out, app, state, c.address); err != nil {
			return err
		}
		if showOperation && state.Operation != nil {
			fmt.Fprintf(out, "\n%s\n", outcome(state.Operation))
			if err := printSteps(out, state.Operation.Steps()); err != nil {
				return err
			}
		}
		if state.Trouble != nil {
			fmt.Fprint(out, "\n"+explain(name, state.Trouble, state.Operation))
		}
		return stale
	})
	output, refresh = formatFlag(cmd), refreshFlags(cmd)
	cmd.Flags().BoolVar(&showOperation, "show-operation", false, "also show the steps of the running or last operation")
	return cmd
}

func printApp(w io.Writer, app *api.Application, state rest.State, address string) error {
	t, spec := newTable(w), &app.Spec
	t.field("Name", displayName(state))
	t.field("Project", state.Project)
	t.field("Server", cmp.Or(spec.Destination.Server, spec.Destination.Name))
	t.field("Namespace", spec.Destination.Namespace)
	t.field("URL", address+"/apps/"+state.App)
	for _, source := range spec.AllSources() {
		t.field("Source", api.Redact(source.RepoURL)+" "+cmp.Or(source.Chart, source.Path)+" at "+cmp.Or(source.TargetRevision, "HEAD"))
	}
	t.field("Sync Policy", describePolicy(spec.AutoSync()))
	t.field("Auto-sync held", state.AutoSyncHold)
	t.field("Read-only", state.ReadOnly)
	t.field("Sync Status", string(state.Sync))
	t.field("Revision", shortRevisions(model.RevisionIDs(state.Revisions)))
	t.field("Health Status", string(state.Health))
	for _, condition := range state.Conditions {
		t.field(string(condition.Type), condition.Message)
	}
	if len(app.Status.Resources) > 0 {
		t.row()
		t.row("KIND", "NAMESPACE", "NAME", "STATUS", "HEALTH", "MESSAGE")
	}
	for _, r := range app.Status.Resources {
		health := cmp.Or(r.Health, &api.HealthStatus{})
		t.row(r.Kind, cmp.Or(r.Namespace, "-"), r.Name, cmp.Or(string(r.Status), "-"), cmp.Or(string(health.Status), "-"), health.Message)
	}
	return t.flush()
}

func describePolicy(auto *api.Automated) string {
	if auto == nil {
		return "Manual"
	}
	text := "Automated"
	if auto.Prune {
		text += ", prune"
	}
	if auto.SelfHeal {
		text += ", self-heal"
	}
	return text
}

// printSteps lists a plan or a run, without the objects that do not change.
func printSteps(w io.Writer, steps []model.Step) error {
	t := newTable(w)
	changing := slices.DeleteFunc(slices.Clone(steps), isQuiet)
	if len(changing) > 0 {
		t.row("PHASE", "WAVE", "ACTION", "OBJECT", "STATE", "MESSAGE")
	}
	for _, step := range changing {
		t.row(string(step.Phase), strconv.Itoa(step.Wave), string(step.Action), step.Ref.String(), cmp.Or(string(step.State), "-"), stepDetail(step))
	}
	if unchanged := len(steps) - len(changing); unchanged > 0 {
		t.row(fmt.Sprintf("%d unchanged", unchanged))
	}
	return t.flush()
}

// isQuiet reports whether a step changes nothing and holds nothing up.
func isQuiet(step model.Step) bool {
	return step.Action == model.ActionUnchanged && step.State != model.StepWaiting && step.State != model.StepFailed
}

func stepDetail(step model.Step) string {
	detail := cmp.Or(step.Message, step.Note)
	if step.Cause != nil {
		detail = step.Cause.String()
	}
	if len(step.Finalizers) > 0 {
		detail = "removes " + strings.Join(step.Finalizers, ", ") + ". " + detail
	}
	return detail
}

func printPreview(w io.Writer, preview *model.Preview) error {
	if err := printSteps(w, preview.Steps); err != nil {
		return err
	}
	if preview.Loss != "" {
		fmt.Fprintln(w, "Loss:", oneLine(preview.Loss))
	}
	for _, warning := range preview.Warnings {
		fmt.Fprintln(w, "Note:", oneLine(warning))
	}
	return nil
}
