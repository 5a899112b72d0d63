package applicationset

import (
	"slices"
	"time"

	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/model"
)

// outcome is what a pass tells those who wait for the set's apps.
type outcome struct {
	// spec is the generation of the set.
	spec int64
	// readAfter is when the sources of the plan were last asked, and began when the run of its generators did.
	readAfter, began time.Time
	// unsettled says what is missing, and is empty when nothing is.
	unsettled string
}

// Settled reports whether the engine knows every app that the set wants, as the set wants it, going by
// sources that were read after since and have not moved. If they were not, it asks for that. It does no I/O,
// and Engine.Changed is called when the answer may have changed. A caller keeps to one since while it waits.
// A change that the set's policy rules out is not waited for, nor is an app that is made again after its deletion.
func (l *Loop) Settled(since time.Time) (settled bool, why string) {
	set, last := l.Set(), l.outcome.Load()
	if set.DeletionTimestamp != nil {
		return true, ""
	}
	l.askToReadAfter(since)
	switch {
	case last == nil || last.spec != set.Generation:
		return false, "its generators have not run yet"
	case last.unsettled != "":
		return false, last.unsettled
	case last.readAfter.Before(since), last.began.Before(*l.staleAt.Load()):
		return false, "its generators are reading their sources again"
	}
	return true, ""
}

// Reach returns the repositories and destinations that the set may concern. It does no I/O.
func (l *Loop) Reach() generators.Reach { return *l.reach.Load() }

func (l *Loop) askToReadAfter(since time.Time) {
	for asked := l.asked.Load(); asked.Before(since); asked = l.asked.Load() {
		if l.asked.CompareAndSwap(asked, &since) {
			l.Wake()
		}
	}
}

func (p *pass) outcomeNow() outcome {
	return outcome{spec: p.set.Generation, readAfter: p.generation.readAfter, began: p.generation.latestBegan, unsettled: p.unsettled()}
}

func (p *pass) unsettled() string {
	if faults := p.generationFaults(); len(faults) > 0 {
		return summary(faults[0].String(), len(faults))
	}
	if !p.planned {
		return "its generators have not run yet"
	}
	// A write counts once the next pass finds its result in the engine.
	pending := p.plan.with(model.SetSkip, model.SetCreate, model.SetUpdate)
	if len(pending) == 0 || p.dryRun {
		return ""
	}
	if at := slices.IndexFunc(pending, func(it *item) bool { return it.problem != nil }); at >= 0 {
		return summary(fault{app: pending[at].name, err: pending[at].problem}.String(), 1)
	}
	return "it has yet to " + string(pending[0].change) + " app " + pending[0].name
}
