package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/argo"
	"headway/web/rest"
	"headway/web/rpc"
)

func diffCommand(c *client) *cobra.Command {
	var (
		output    *format
		refresh   func() url.Values
		revisions revisionFlags
		local     string
		exitCode  bool
	)
	cmd := oneApp(c, "diff APP", "Show what a sync would change; exit with 1 if anything", func(cmd *cobra.Command, name appName) error {
		against := argo.SyncRequest{Prune: true, DryRun: true, SyncExtras: argo.SyncExtras{AllDiffs: true}}
		revisions.setIn(&against)
		if cmd.Flags().Changed("local") {
			manifests, err := renderLocal(cmd.Context(), c, name, local)
			if err != nil {
				return fmt.Errorf("--local: %w", err)
			}
			against.Manifests = []string{manifests}
		}
		diffs, err := fetchDiffs(cmd, c, name, against, refresh())
		if err != nil {
			return err
		}
		if output.structured() {
			err = output.print(cmd.OutOrStdout(), append([]model.Diff{}, diffs...))
		} else {
			printDiffs(cmd.OutOrStdout(), diffs)
		}
		if err == nil && exitCode && len(diffs) > 0 {
			return exitError{code: exitFailed}
		}
		return err
	})
	output, refresh = formatFlag(cmd), refreshFlags(cmd)
	cmd.Flag("refresh").Usage = "compare with the repository first, as diff always does"
	revisions.add(cmd.Flags(), "compare with")
	cmd.Flags().StringVar(&local, "local", "", "compare with your copy of the app's directory")
	cmd.MarkFlagsMutuallyExclusive("revision", "revisions", "local")
	cmd.Flags().BoolVar(&exitCode, "exit-code", true, "exit with 1 when there is a difference")
	return cmd
}

func fetchDiffs(cmd *cobra.Command, c *client, name appName, against argo.SyncRequest, query url.Values) ([]model.Diff, error) {
	ctx := cmd.Context()
	if against.Revision != "" || len(against.Revisions)+len(against.SourcePositions) > 0 || against.Manifests != nil {
		preview, err := call[model.Preview](ctx, c, name.request(http.MethodPost, "/preview/sync", nil, against))
		for _, warning := range preview.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "Note:", oneLine(warning))
		}
		return slices.DeleteFunc(preview.Diffs, func(d model.Diff) bool { return d.Status == api.Synced }), err
	}
	// The last comparison may be from before an edit or a push.
	query.Set("refresh", cmp.Or(query.Get("refresh"), "normal"))
	list, err := call[rpc.List[model.Diff]](ctx, c, name.get("/diff", query))
	if err != nil {
		return nil, err
	}
	state, err := call[rest.State](ctx, c, name.get("/state", nil))
	// No differences found must not pass for no differences.
	switch failure := state.ComparisonFailure(); {
	case err != nil:
		return nil, err
	case failure != "" || state.Sync != api.Synced && state.Sync != api.OutOfSync:
		return nil, exitError{exitServer, fmt.Errorf("%s has not been compared. %s", name, cmp.Or(failure, note(state)))}
	case state.Sync == api.OutOfSync && len(list.Items) == 0:
		app := model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Name: state.App}
		return []model.Diff{{Ref: app, Status: api.OutOfSync, Note: "It is OutOfSync in a way that has no diff. See: headway app get " + name.String()}}, nil
	}
	return list.Items, nil
}

func printDiffs(w io.Writer, diffs []model.Diff) {
	colors := map[byte]string{}
	if colorful(w) {
		colors = map[byte]string{'+': green, '-': red}
	}
	for _, diff := range diffs {
		fmt.Fprintf(w, "===== %s =====\n", oneLine(diff.Ref.String()))
		if diff.Note != "" {
			fmt.Fprintln(w, "Note:", oneLine(diff.Note))
		}
		for line := range strings.Lines(inert(udiff.Unified("live", "desired", diff.Before, diff.After))) {
			fmt.Fprintln(w, paint(colors[line[0]], strings.TrimSuffix(line, "\n")))
		}
	}
}

func manifestsCommand(c *client) *cobra.Command {
	var revision string
	cmd := oneApp(c, "manifests APP", "Print an app's manifests as rendered, with Secret values masked", func(cmd *cobra.Command, name appName) error {
		reply, err := call[argo.Manifests](cmd.Context(), c, name.get("/manifests", url.Values{"revision": {revision}}))
		if err != nil {
			return err
		}
		for _, manifest := range reply.Manifests {
			text, err := yaml.JSONToYAML([]byte(manifest))
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "---\n%s", text); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().StringVar(&revision, "revision", "", "render this revision in place of the app's target")
	return cmd
}

func historyCommand(c *client) *cobra.Command {
	var output *format
	cmd := oneApp(c, "history APP", "List an app's last operations, failed ones too; those with an ID can be rolled back to", func(cmd *cobra.Command, name appName) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		app, err := c.app(ctx, name)
		if err != nil {
			return err
		}
		if output.name == "id" {
			for _, entry := range app.Status.History {
				fmt.Fprintln(out, entry.ID)
			}
			return nil
		}
		ops, err := c.operations(ctx, name)
		if err != nil {
			return err
		}
		rows := mergeHistory(ops, app.Status.History)
		if output.structured() {
			return output.print(out, rows)
		}
		return printHistory(out, rows)
	})
	output = formatFlag(cmd, "id")
	return cmd
}

// historyRow is an operation, with the ID of its entry in status.history if it has one.
type historyRow struct {
	*model.Operation

	RollbackID *int64 `json:"rollbackID,omitempty"`
}

// mergeHistory takes operations newest first, and returns rows oldest first. An entry from before Headway has a row of its own.
func mergeHistory(ops []*model.Operation, entries []api.HistoryEntry) []historyRow {
	rows := make([]historyRow, len(ops))
	for i, op := range ops {
		rows[i].Operation = op
	}
	for _, entry := range slices.Backward(entries) {
		started := cmp.Or(entry.DeployStartedAt, &entry.DeployedAt).Time
		at := slices.IndexFunc(rows, func(row historyRow) bool {
			return row.RollbackID == nil && row.Phase == api.Succeeded && !row.DryRun && row.StartedAt.Sub(started).Abs() <= time.Second &&
				slices.Equal(model.RevisionIDs(row.Revisions), entry.AllRevisions())
		})
		if at < 0 {
			op := &model.Operation{Kind: model.KindSync, Phase: api.Succeeded, Actor: entry.InitiatedBy.Username, StartedAt: started, FinishedAt: entry.DeployedAt.Time}
			for _, revision := range entry.AllRevisions() {
				op.Revisions = append(op.Revisions, model.Revision{ID: revision})
			}
			at, rows = len(rows), append(rows, historyRow{Operation: op})
		}
		rows[at].RollbackID = &entry.ID
	}
	slices.Reverse(rows)
	slices.SortStableFunc(rows, func(a, b historyRow) int { return a.StartedAt.Compare(b.StartedAt) })
	return rows
}

func printHistory(w io.Writer, rows []historyRow) error {
	t := newTable(w)
	t.row("ID", "DATE", "KIND", "RESULT", "REVISION", "BY", "MESSAGE")
	for _, row := range rows {
		id, kind := "-", string(row.Kind)
		if row.RollbackID != nil {
			id = strconv.FormatInt(*row.RollbackID, 10)
		}
		if row.DryRun {
			kind = "dry run"
		}
		t.row(id, stamp(row.StartedAt), kind, string(row.Phase), cmp.Or(shortRevisions(model.RevisionIDs(row.Revisions)), "-"), cmp.Or(row.Actor, "-"), row.Message)
	}
	return t.flush()
}

func logsCommand(c *client) *cobra.Command {
	// The query's parameters, by the flags that give them.
	parameters := map[string]string{
		"follow": "follow", "tail": "tailLines", "since-seconds": "sinceSeconds", "previous": "previous", "container": "container",
		"filter": "filter", "group": "group", "kind": "kind", "namespace": "namespace", "name": "resourceName",
	}
	cmd := oneApp(c, "logs APP", "Print the logs of an app's pods", func(cmd *cobra.Command, name appName) error {
		query, out := url.Values{}, cmd.OutOrStdout()
		for flag, parameter := range parameters {
			query.Set(parameter, cmd.Flag(flag).Value.String())
		}
		terminal := asTerminal(out) != nil
		err := read(cmd.Context(), c, name.get("/logs", query), func(line argo.LogLine) bool {
			if terminal {
				line.Content = inert(line.PodName + "  " + line.Content)
			}
			if !line.Last {
				fmt.Fprintln(out, line.Content)
			}
			return !line.Last
		})
		if cmd.Context().Err() != nil && query.Get("follow") == "true" {
			return nil // Ctrl-C is how a followed log ends.
		}
		return err
	})
	flags := cmd.Flags()
	flags.BoolP("follow", "f", false, "go on printing new lines")
	flags.Int64("tail", 0, "only this many of the last lines of each pod")
	flags.Int64("since-seconds", 0, "only lines of the last so many seconds")
	flags.BoolP("previous", "p", false, "the log of the container's run before this one")
	flags.StringP("container", "c", "", "the container, if not the pod's default one")
	flags.String("filter", "", "only lines with this text, or after a ! those without")
	flags.String("group", "", "only pods under objects of this API group")
	flags.String("kind", "", "only pods under objects of this kind")
	flags.String("namespace", "", "only pods under objects in this namespace")
	flags.String("name", "", "only pods under objects of this name")
	return cmd
}
