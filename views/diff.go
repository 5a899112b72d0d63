package views

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"headway/syncer/model"
)

const (
	// diffContext is how many unchanged lines stay in sight around a change.
	diffContext = 3
	// maxDiffLines is the most that one diff shows before it is asked for, and maxPageLines the most for all.
	maxDiffLines = 500
	maxPageLines = 4000
)

// Diffs is how several objects would change.
type Diffs struct {
	List []model.Diff
	// Full is the key of the one diff that is shown however long it is.
	Full string
	// From is the address that takes a "full" parameter. It is empty where long diffs cannot be asked for.
	From string
	// InDialog marks a From that is a dialog.
	InDialog bool
	// steps are those of the plan that the diffs belong to, if any.
	steps map[model.Ref]model.Step
}

// of returns the diffs as part of a plan, whose steps say how each change is made and why one is rejected.
func (d Diffs) of(steps []model.Step) Diffs {
	d.steps = map[model.Ref]model.Step{}
	for _, step := range steps {
		d.steps[step.Ref] = step
	}
	return d
}

// action is what would be done to the object.
func (d Diffs) action(diff model.Diff) model.Action {
	if action := d.steps[diff.Ref].Action; action == model.ActionRecreate || action == model.ActionReplace ||
		action != "" && diff.Before+diff.After == "" {
		return action
	}
	return cmp.Or(When(diff.Prune, model.ActionPrune), When(diff.After == "", model.ActionDelete), When(diff.Before == "", model.ActionCreate), model.ActionUpdate)
}

// note leaves out a rejection that the step shows already, or that it gets around.
func (d Diffs) note(diff model.Diff) string {
	step := d.steps[diff.Ref]
	return When(step.Cause == nil && (step.Action != model.ActionRecreate || diff.Before+diff.After == ""), diff.Note)
}

// shownDiff is a diff cut into what is drawn.
type shownDiff struct {
	model.Diff
	Runs           []run
	Added, Removed int
	// Deferred marks one that is too long to draw unasked.
	Deferred bool
}

// run is lines that are all in sight, or all folded. A folded run of a long file has only its Length.
type run struct {
	Lines  []udiff.Line
	Folded bool
	Length int
}

func (d Diffs) shown() []shownDiff {
	list := make([]shownDiff, len(d.List))
	budget := maxPageLines
	for i, diff := range d.List {
		asked := diff.Ref.Key() == d.Full
		if budget <= 0 && !asked {
			list[i] = shownDiff{Diff: diff, Deferred: true}
			continue
		}
		list[i] = cut(diff)
		lines := 0
		for _, run := range list[i].Runs {
			lines += len(run.Lines)
		}
		if lines > maxDiffLines && !asked {
			list[i].Runs, list[i].Deferred = nil, true
			continue
		}
		budget -= lines
	}
	return list
}

func cut(diff model.Diff) shownDiff {
	shown := shownDiff{Diff: diff}
	lines := diffLines(diff.Before, diff.After)
	inSight := make([]bool, len(lines))
	for i, line := range lines {
		switch line.Kind {
		case udiff.Equal:
			continue
		case udiff.Insert:
			shown.Added++
		case udiff.Delete:
			shown.Removed++
		}
		for near := max(i-diffContext, 0); near <= min(i+diffContext, len(lines)-1); near++ {
			inSight[near] = true
		}
	}
	for start := 0; start < len(lines); {
		length := slices.Index(inSight[start:], !inSight[start])
		if length < 0 {
			length = len(lines) - start
		}
		next := run{Length: length, Folded: !inSight[start] && length > diffContext}
		if !next.Folded || len(lines) <= maxDiffLines {
			next.Lines = lines[start : start+length]
		}
		shown.Runs = append(shown.Runs, next)
		start += length
	}
	return shown
}

// diffLines returns every line of both texts, or none if they are equal.
func diffLines(before, after string) []udiff.Line {
	whole := strings.Count(before, "\n") + 1
	// The edits come from the same text, so they always apply.
	unified, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), whole)
	var lines []udiff.Line
	for _, hunk := range unified.Hunks {
		lines = append(lines, hunk.Lines...)
	}
	return lines
}

// writers lists who last wrote the live value of each field that differs, where that is not a sync.
func (d shownDiff) writers() []model.FieldChange {
	changes := slices.DeleteFunc(slices.Clone(d.Changes), func(change model.FieldChange) bool {
		return slices.Contains([]string{"", "headway", "argocd-controller"}, change.Manager)
	})
	return changes[:min(len(changes), 10)]
}

var yamlKey = regexp.MustCompile(`^([ -]*)([\w./"-]+):(\s|$)`)

// splitYAML picks out the key of a line, if it has one.
func splitYAML(line string) (indent, key, rest string) {
	match := yamlKey.FindStringSubmatch(line)
	if match == nil {
		return "", "", line
	}
	return match[1], match[2], line[len(match[1])+len(match[2]):]
}
