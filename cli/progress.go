package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
)

// ANSI colors.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
)

// footerSteps is how many unfinished steps a terminal shows.
const footerSteps = 8

func colorful(w io.Writer) bool {
	return asTerminal(w) != nil && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func paint(color, text string) string {
	if color == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

// progress shows an app's work as it goes. What has ended is a line that stays. What goes on is
// a line for each change too, or on a terminal a footer that is drawn over.
type progress struct {
	out   io.Writer
	name  appName
	color bool
	// width gives the terminal's, and is nil for plain lines.
	width func() int

	said   map[string]string
	footer int
}

func newProgress(out io.Writer, name appName) *progress {
	p := &progress{out: out, name: name, color: colorful(out), said: map[string]string{}}
	if terminal := asTerminal(out); terminal != nil && os.Getenv("TERM") != "dumb" {
		p.width = func() int {
			width, _, _ := term.GetSize(int(terminal.Fd()))
			return cmp.Or(max(width, 0), 80)
		}
	}
	return p
}

// show brings the output up to date with the app's state, and with op, which may be nil.
func (p *progress) show(state rest.State, op *model.Operation) {
	p.clear()
	var live []string
	if op != nil {
		live = p.showSteps(op)
	}
	switch {
	case state.Gone:
	case op.Running():
		live = p.showWait(live, op.Wait)
	case op == nil:
		live = p.going(live, "status", fmt.Sprintf("%s, %s", state.Sync, state.Health), time.Time{})
		live = p.showWait(live, state.Trouble)
		if hold := cmp.Or(state.ReadOnly, state.AutoSyncHold); hold != "" {
			live = p.going(live, "hold", hold, time.Time{})
		}
	}
	for _, line := range live {
		// A line that wrapped would not be wiped by clear.
		if runes, room := []rune(line), p.width()-2; len(runes) > room {
			line = string(runes[:max(room, 0)]) + "…"
		}
		fmt.Fprintln(p.out, "\x1b[?7l"+p.paint(yellow, line)+"\x1b[?7h")
	}
	p.footer = len(live)
}

func (p *progress) showSteps(op *model.Operation) (live []string) {
	if len(op.Attempts) > 1 {
		p.say(op.ID, "", fmt.Sprintf("Attempt %d. The one before: %s", len(op.Attempts), op.Attempts[len(op.Attempts)-2].Message))
	}
	done := 0
	for _, step := range op.Steps() {
		key := fmt.Sprint(op.ID, len(op.Attempts), step.Phase, step.Action, step.Ref)
		text := fmt.Sprintf("%-9s %-8s %s", step.State, step.Action, step.Ref)
		if detail := stepDetail(step); detail != "" {
			text += ": " + detail
		}
		switch step.State {
		case model.StepPending, model.StepSkipped:
		case model.StepRunning, model.StepWaiting:
			if len(live) < footerSteps && (step.State == model.StepWaiting || p.width != nil) {
				live = p.going(live, key, text, step.StartedAt)
			}
		case model.StepSucceeded, model.StepFailed, model.StepApplied, model.StepStopped:
			if done++; !isQuiet(step) {
				p.say(key, map[model.StepState]string{model.StepSucceeded: green, model.StepFailed: red}[step.State], text)
			}
		}
	}
	if p.width == nil || !op.Running() {
		return nil
	}
	return p.going(live, "", fmt.Sprintf("%s of %s: %d of %d steps", op.Kind, p.name, done, len(op.Steps())), op.StartedAt)
}

func (p *progress) showWait(live []string, wait *model.Wait) []string {
	if wait == nil || wait.Cause == nil && !wait.Ref.IsZero() && !wait.Stalled { // The step's own line says as much.
		return live
	}
	text := wait.String()
	if !wait.Deadline.IsZero() && wait.Next != "" {
		text += fmt.Sprintf(" (at %s: %s)", wait.Deadline.Local().Format(time.TimeOnly), wait.Next)
	}
	return p.going(live, "wait", text, wait.Since)
}

// going adds something unfinished to a terminal's footer, or else says it.
func (p *progress) going(live []string, key, text string, since time.Time) []string {
	if p.width == nil {
		p.say(key, "", text)
		return live
	}
	elapsed := ""
	if !since.IsZero() {
		elapsed = max(time.Since(since), 0).Round(time.Second).String()
	}
	return append(live, fmt.Sprintf("%8s  %s", elapsed, oneLine(text)))
}

// say prints a line, unless it is the last one said under that key.
func (p *progress) say(key, color, text string) {
	if p.said[key] != text {
		p.said[key] = text
		p.clear()
		fmt.Fprintf(p.out, "%s  %s  %s\n", time.Now().Format(time.TimeOnly), p.name, p.paint(color, strings.ReplaceAll(inert(text), "\n", " ")))
	}
}

func (p *progress) paint(color, text string) string {
	if !p.color {
		return text
	}
	return paint(color, text)
}

// clear wipes the footer.
func (p *progress) clear() {
	if p.footer > 0 {
		fmt.Fprintf(p.out, "\x1b[%dA\x1b[J", p.footer)
		p.footer = 0
	}
}

// outcome sums an operation up in a sentence.
func outcome(op *model.Operation) string {
	text := fmt.Sprintf("The %s", op.Kind)
	if op.DryRun {
		text = "The dry run"
	}
	if revisions := shortRevisions(model.RevisionIDs(op.Revisions)); revisions != "" {
		text += " to " + revisions
	}
	switch {
	case op.Running():
		return text + " is running."
	case op.Phase == api.Succeeded:
		return fmt.Sprintf("%s succeeded in %s.", text, span(op.FinishedAt.Sub(op.StartedAt)))
	}
	return fmt.Sprintf("%s failed after %s: %s", text, span(op.FinishedAt.Sub(op.StartedAt)), inert(op.Message))
}
