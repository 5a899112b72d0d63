package views

import (
	"fmt"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// maxWaveSteps is how many quiet steps of a wave are listed before all are asked for.
const maxWaveSteps = 100

// wave is the steps that run together.
type wave struct {
	Phase  api.Phase
	Number int
	Steps  []model.Step
	// Unchanged steps are folded, and Omitted ones only counted.
	Unchanged []model.Step
	Omitted   int
}

func (w wave) title() string { return fmt.Sprintf("%s · wave %d", w.Phase, w.Number) }

// waves groups steps, which are in the order that they run. No step that needs a look is folded or omitted.
func waves(steps []model.Step, all bool) []wave {
	var list []wave
	for _, step := range steps {
		if last := len(list) - 1; last < 0 || list[last].Phase != step.Phase || list[last].Number != step.Wave {
			list = append(list, wave{Phase: step.Phase, Number: step.Wave})
		}
		w := &list[len(list)-1]
		quiet := step.Cause == nil && step.State != model.StepFailed && step.State != model.StepWaiting && len(step.Finalizers) == 0
		switch {
		case quiet && step.Action == model.ActionUnchanged:
			w.Unchanged = append(w.Unchanged, step)
		case quiet && !all && len(w.Steps) >= maxWaveSteps:
			w.Omitted++
		default:
			w.Steps = append(w.Steps, step)
		}
	}
	return list
}

// tally sums up a plan: "2 create, 3 update, 1 prune".
func tally(steps []model.Step) string {
	counts := map[model.Action]int{}
	for _, step := range steps {
		counts[step.Action]++
	}
	var parts []string
	for _, action := range []model.Action{
		model.ActionCreate, model.ActionUpdate, model.ActionReplace, model.ActionRecreate, model.ActionPrune,
		model.ActionDelete, model.ActionHook, model.ActionKeep, model.ActionUnchanged,
	} {
		if counts[action] > 0 {
			parts = append(parts, Number(counts[action])+" "+string(action)+When(action == model.ActionHook && counts[action] > 1, "s"))
		}
	}
	if len(parts) == 0 {
		return "Nothing to do"
	}
	return strings.Join(parts, ", ")
}

func stepsDone(steps []model.Step) int {
	done := 0
	for _, step := range steps {
		if step.State == model.StepSucceeded {
			done++
		}
	}
	return done
}

// scale places the bars of one attempt.
type scale struct{ from, to time.Time }

func scaleOf(attempt model.Attempt, now time.Time) scale {
	if attempt.FinishedAt.IsZero() {
		return scale{attempt.StartedAt, now}
	}
	return scale{attempt.StartedAt, attempt.FinishedAt}
}

// bar returns where a step's bar starts and how long it is, in hundredths. The shortest is still seen.
func (s scale) bar(step model.Step) (x, width string) {
	const shortest = 1.5
	at := func(t time.Time) float64 {
		return min(max(100*float64(t.Sub(s.from))/float64(max(s.to.Sub(s.from), time.Millisecond)), 0), 100)
	}
	start, end := min(at(step.StartedAt), 100-shortest), 100.0
	if !step.FinishedAt.IsZero() {
		end = at(step.FinishedAt)
	}
	return fmt.Sprintf("%.1f%%", start), fmt.Sprintf("%.1f%%", max(end-start, shortest))
}
