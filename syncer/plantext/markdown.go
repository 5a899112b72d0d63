package plantext

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"

	"headway/syncer/model"
)

const (
	// longestQuote bounds one name or message, so that no app takes the room of the rest.
	longestQuote = 2000
	mostSteps    = 50
)

// Markdown writes a plan in at most limit bytes. What does not fit is left to the page at link: first diffs, and then whole apps.
// All that comes from git or from a cluster stands as code, so it can be no markup, mention or command.
func Markdown(plan *model.Plan, link string, limit int) string {
	var head strings.Builder
	fmt.Fprintf(&head, "### %s %s\n\nThe plan for merging %s into %s.\n", mark(plan.Verdict), Headline(plan), code(fmt.Sprintf("%.7s", plan.Head.ID)), code(plan.Branch))
	for _, unknown := range plan.Unknowns {
		head.WriteString("\n" + block("text", model.Shorten(unknown, longestQuote)))
	}
	for _, note := range Notes(plan) {
		head.WriteString("\n" + note + "\n")
	}
	destination := "(<" + strings.NewReplacer("<", "%3C", ">", "%3E", "\n", "").Replace(link) + ">)"
	whole, cut := "\n[Open this plan in Headway]"+destination+"\n", "\nThe plan is too long to show whole. [See all of it in Headway]"+destination+"\n"

	room, parts, footer := limit-head.Len()-len(cut), []string{}, whole
	for _, app := range plan.Apps {
		summary := appSummary(app)
		if len(summary) > room {
			footer = cut
			break
		}
		room, parts = room-len(summary), append(parts, summary)
	}
	for i := range parts {
		diffs, all := appDiffs(plan.Apps[i], room)
		if room, parts[i] = room-len(diffs), parts[i]+diffs; !all {
			footer = cut
		}
	}
	return head.String() + strings.Join(parts, "") + footer
}

func mark(verdict model.PlanVerdict) string {
	return map[model.PlanVerdict]string{model.PlanSyncs: "✅", model.PlanRejected: "❌", model.PlanUnknown: "❓"}[verdict]
}

func appSummary(app model.AppPlan) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n#### %s %s %s: %s\n", mark(app.Verdict), Kind(app), code(app.Name), Outcome(app))
	if app.Through != "" {
		fmt.Fprintf(&text, "\nIt is declared by %s.\n", code(app.Through))
	}
	if app.Problem != "" {
		text.WriteString("\n" + block("text", model.Shorten(app.Problem, longestQuote)))
	}
	if len(app.Steps) > 0 {
		text.WriteString("\n")
	}
	shown := 0
	for _, step := range app.Steps {
		removes := step.Action == model.ActionPrune || step.Action == model.ActionDelete || step.Action == model.ActionRecreate
		// What destroys or fails has room of its own.
		if shown >= 2*mostSteps || shown >= mostSteps && step.Cause == nil && !removes {
			continue
		}
		verb, object := Step(step)
		if shown++; removes {
			verb = "**" + verb + "**"
		}
		fmt.Fprintf(&text, "- %s %s\n", verb, code(object))
		if step.Cause != nil {
			fmt.Fprintf(&text, "  - **Rejected:** %s\n", code(Rejection(step)))
		}
		if step.Note != "" {
			fmt.Fprintf(&text, "  - Note: %s\n", code(step.Note))
		}
	}
	if shown < len(app.Steps) {
		fmt.Fprintf(&text, "- and %d more. In all: %s.\n", len(app.Steps)-shown, Tally(app.Steps))
	}
	for _, warning := range app.Warnings {
		text.WriteString("\nNote: " + code(warning) + "\n")
	}
	return text.String()
}

// appDiffs returns those that fit, and whether that is all of them.
func appDiffs(app model.AppPlan, room int) (string, bool) {
	const opening, closing = "\n<details><summary>Diff</summary>\n", "\n</details>\n"
	var text strings.Builder
	all := true
	for _, diff := range app.Diffs {
		one := "\n" + block("diff", "# "+oneLine(diff.Ref.String())+"\n"+Unified(diff))
		if text.Len()+len(one)+len(opening)+len(closing) > room {
			all = false
			continue
		}
		text.WriteString(one)
	}
	if text.Len() == 0 {
		return "", all
	}
	return opening + text.String() + closing, all
}

// Unified returns the hunks of a diff, with no file names before them.
func Unified(diff model.Diff) string {
	return strings.TrimPrefix(udiff.Unified("a", "b", diff.Before, diff.After), "--- a\n+++ b\n")
}

// fence is longer than any run of backticks in the text.
func fence(text string, shortest int) string {
	for _, run := range strings.FieldsFunc(text, func(r rune) bool { return r != '`' }) {
		shortest = max(shortest, len(run)+1)
	}
	return strings.Repeat("`", shortest)
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return '\uFFFD'
		}
		return r
	}, text)
}

func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }

func code(text string) string {
	text = model.Shorten(oneLine(text), longestQuote)
	ticks := fence(text, 1)
	if text == "" || len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

// block indents a line that GitLab would take for a command if it misjudged where the block ends.
func block(language, text string) string {
	text = strings.ReplaceAll("\n"+strings.TrimRight(printable(text), "\n"), "\n/", "\n /")
	ticks := fence(text, 3)
	return ticks + language + text + "\n" + ticks + "\n"
}
