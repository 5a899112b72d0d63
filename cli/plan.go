package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"headway/syncer/model"
	"headway/syncer/plantext"
	"headway/web/service"
)

// longestMarkdown fits a comment on any git host.
const longestMarkdown = 65_000

func planCommand(c *client) *cobra.Command {
	var q service.PlanQuery
	cmd := &cobra.Command{
		Use: "plan --repo URL --revision BRANCH", Short: "Show what merging a branch would do to each app", Args: cobra.NoArgs,
		Long: "Show what merging a branch would do to each app: its diff, what would be pruned, the hooks that would run, and what the API server would reject.\n" +
			"Nothing is changed. The exit code is 0 if all would sync, 1 if something would be rejected or does not render, and 2 if that cannot be told.",
	}
	cmd.Flags().StringVar(&q.Repo, "repo", "", "the URL of a git repository that apps use")
	cmd.Flags().StringVar(&q.Revision, "revision", "", "the branch or commit to merge")
	cmd.Flags().StringVar(&q.Base, "base", "", "the branch to merge it into (default: the repository's default branch)")
	output := formatFlag(cmd, "markdown")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if q.Repo == "" || q.Revision == "" {
			return errors.New("--repo and --revision are needed; usage: " + cmd.UseLine())
		}
		q.Public = output.name == "markdown"
		plan, err := call[model.Plan](cmd.Context(), c, request{method: http.MethodPost, path: "/api/v1/plan", body: q})
		if err != nil {
			return exitError{exitUsage, err}
		}
		switch w := cmd.OutOrStdout(); {
		case output.structured():
			err = output.print(w, plan)
		case q.Public:
			link := c.address + "/plan?" + url.Values{"repo": {plan.Repository}, "revision": {plan.Head.ID}, "base": {plan.Branch}}.Encode()
			_, err = io.WriteString(w, plantext.Markdown(&plan, link, longestMarkdown))
		default:
			printPlan(w, &plan)
		}
		switch {
		case err != nil || plan.Verdict == model.PlanSyncs:
			return err
		case plan.Verdict == model.PlanRejected:
			return exitError{code: exitFailed}
		}
		return exitError{code: exitUsage}
	}
	return cmd
}

func printPlan(w io.Writer, plan *model.Plan) {
	colors := map[byte]string{}
	if colorful(w) {
		colors = map[byte]string{'+': green, '-': red}
	}
	fmt.Fprintf(w, "Merging %.7s into %s, which is at %.7s.\n", oneLine(plan.Head.ID), oneLine(plan.Branch), oneLine(plan.Base.ID))
	for _, app := range plan.Apps {
		fmt.Fprintf(w, "\n===== %s %s: %s =====\n", plantext.Kind(app), oneLine(app.Name), plantext.Outcome(app))
		if app.Through != "" {
			fmt.Fprintln(w, "Declared by", oneLine(app.Through)+".")
		}
		if app.Problem != "" {
			fmt.Fprintln(w, paint(colors['-'], inert(app.Problem)))
		}
		for _, warning := range app.Warnings {
			fmt.Fprintln(w, "Note:", oneLine(warning))
		}
		for _, step := range app.Steps {
			verb, object := plantext.Step(step)
			fmt.Fprintf(w, "  %-14s %s\n", oneLine(verb), oneLine(model.JoinNonEmpty(". ", object, step.Note)))
			if step.Cause != nil {
				fmt.Fprintf(w, "  %-14s %s\n", "", paint(colors['-'], "Rejected: "+oneLine(plantext.Rejection(step))))
			}
		}
		for _, diff := range app.Diffs {
			fmt.Fprintf(w, "\n# %s\n", oneLine(diff.Ref.String()))
			for line := range strings.Lines(inert(plantext.Unified(diff))) {
				fmt.Fprintln(w, paint(colors[line[0]], strings.TrimSuffix(line, "\n")))
			}
		}
	}
	fmt.Fprintln(w)
	for _, note := range append(plantext.Notes(plan), plan.Unknowns...) {
		fmt.Fprintln(w, oneLine(note))
	}
	fmt.Fprintln(w, plantext.Headline(plan))
}
