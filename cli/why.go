package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
)

func whyCommand(c *client) *cobra.Command {
	var output *format
	cmd := oneApp(c, "why APP", "Say what an app waits for or why it failed, and what can be done", func(cmd *cobra.Command, name appName) error {
		state, err := call[rest.State](cmd.Context(), c, name.get("/state", nil))
		if err != nil {
			return err
		}
		if output.structured() {
			return output.print(cmd.OutOrStdout(), state)
		}
		printWhy(cmd.OutOrStdout(), name, state)
		return nil
	})
	output = formatFlag(cmd)
	return cmd
}

// waitOf returns what holds an app up, however briefly so far, or nil.
func waitOf(state rest.State) *model.Wait {
	if state.Trouble == nil && state.Operation.Running() {
		return state.Operation.Wait
	}
	return state.Trouble
}

func printWhy(w io.Writer, name appName, state rest.State) {
	fmt.Fprintf(w, "%s is %s and %s.\n", name, state.Sync, state.Health)
	if !state.StaleSince.IsZero() {
		fmt.Fprintf(w, "That is as of %s ago: its cluster or repository cannot be reached.\n", span(time.Since(state.StaleSince)))
	}
	for _, hold := range []string{state.ReadOnly, state.AutoSyncHold} {
		if hold != "" {
			fmt.Fprintln(w, oneLine(hold))
		}
	}
	switch wait := waitOf(state); {
	case wait != nil:
		fmt.Fprint(w, "\n"+explain(name, wait, state.Operation))
	case state.Operation.Running():
		fmt.Fprintf(w, "A %s has been running for %s, and waits for nothing.\n", state.Operation.Kind, span(time.Since(state.Operation.StartedAt)))
	case state.Comparing:
		fmt.Fprintln(w, "It is being compared with git.")
	case state.Sync == api.OutOfSync && state.ReadOnly == "" && state.AutoSyncHold == "":
		fmt.Fprintf(w, "Nothing is stuck. See the changes with: headway app diff %s\n", name)
	default:
		fmt.Fprintln(w, "Nothing is stuck.")
	}
}

// explain writes a wait out: the chain of causes, since when, what happens next, the proof and the ways out.
// op is the operation that a terminate is for, and may be nil.
func explain(name appName, wait *model.Wait, op *model.Operation) string {
	var text strings.Builder
	fmt.Fprintln(&text, wait.Reason)
	if wait.Cause != nil {
		text.WriteString(chain(wait.Cause))
	}
	if !wait.Since.IsZero() {
		fmt.Fprintf(&text, "Since: %s (%s ago)\n", stamp(wait.Since), span(time.Since(wait.Since)))
	}
	if !wait.Deadline.IsZero() {
		fmt.Fprintf(&text, "Next:  at %s (in %s). %s\n", stamp(wait.Deadline), span(time.Until(wait.Deadline)), wait.Next)
	} else if wait.Next != "" {
		fmt.Fprintf(&text, "Next:  %s\n", wait.Next)
	}
	if wait.Cause != nil {
		writeEvidence(&text, wait.Cause.Evidence)
		writeRemedies(&text, name, wait.Cause.Remedies, op)
	}
	return inert(text.String())
}

// chain gives each link a line, indented under the one before.
func chain(cause *model.Cause) string {
	var text strings.Builder
	lead := "  "
	for depth, link := range cause.Chain {
		text.WriteString(lead + link.Ref.String() + "\n")
		lead = strings.Repeat("  ", depth+1) + "> "
	}
	return text.String() + lead + cause.Summary + "\n"
}

func writeEvidence(w io.Writer, evidence []model.Evidence) {
	for _, e := range evidence {
		fmt.Fprintf(w, "\n%s:\n", e.Title)
		for line := range strings.Lines(strings.TrimRight(e.Text, "\n") + "\n") {
			fmt.Fprint(w, "  | "+line)
		}
	}
}

func writeRemedies(w io.Writer, name appName, remedies []model.Remedy, op *model.Operation) {
	if len(remedies) > 0 {
		fmt.Fprintln(w, "\nWhat can be done:")
	}
	for _, remedy := range remedies {
		fmt.Fprintln(w, "  - "+remedy.Text)
		if verb, flags := commandFor(remedy); verb != "" {
			if remedy.Action == model.RemedyTerminate && op != nil {
				flags = "--operation " + shellWord(op.ID)
			}
			fmt.Fprintln(w, "      "+strings.TrimSpace(fmt.Sprintf("headway app %s %s %s", verb, name, flags)))
		}
	}
}

// commandFor returns the app command that carries a remedy out, if it is more than advice.
func commandFor(remedy model.Remedy) (verb, flags string) {
	const force = "--force --remove-finalizers"
	object := shellWord(formatResource(remedy.Ref))
	switch remedy.Action {
	case model.RemedySync, model.RemedyRollback, model.RemedyResume:
		return string(remedy.Action), ""
	case model.RemedySyncAnyway:
		return "sync", "--anyway"
	case model.RemedyRecreate:
		return "sync", "--recreate " + object
	case model.RemedyTerminate:
		return "terminate-op", ""
	case model.RemedyRefresh:
		return "get", "--refresh"
	case model.RemedyConfirm:
		return "confirm-deletion", ""
	case model.RemedyDeleteResource:
		return "delete-resource", object
	case model.RemedyResumeDelete:
		return "delete", ""
	case model.RemedyKeepResources:
		return "delete", "--cascade=false"
	case model.RemedyForceDelete:
		if remedy.Ref.IsZero() {
			return "delete", force
		}
		return "delete-resource", object + " " + force
	case model.RemedyLogs:
		return "logs", "--kind Pod --name " + shellWord(remedy.Ref.Name)
	}
	return "", ""
}

// shellWord quotes text if a shell would read more into it. Some kinds allow almost any name.
func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789:/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
