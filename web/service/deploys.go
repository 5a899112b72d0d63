package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"headway/store"
	"headway/syncer/model"
)

// Tally sums up some deploys: syncs and rollbacks that have ended and were no dry runs.
type Tally struct {
	// Name is a day in UTC, a project, an app or the code of a cause.
	Name                          string
	Succeeded, Failed, Terminated int

	durations, recoveries []time.Duration
}

// Total counts them all.
func (t *Tally) Total() int { return t.Succeeded + t.Failed + t.Terminated }

// Duration is the median of those that succeeded. It is false if none did.
func (t *Tally) Duration() (time.Duration, bool) { return median(t.durations) }

// Recovery is the median time from an app's first failure to its next success, counted on the day of the failure. It is false if there was none.
func (t *Tally) Recovery() (time.Duration, bool) { return median(t.recoveries) }

func median(all []time.Duration) (time.Duration, bool) {
	if len(all) == 0 {
		return 0, false
	}
	sorted := slices.Sorted(slices.Values(all))
	return (sorted[(len(all)-1)/2] + sorted[len(all)/2]) / 2, true
}

// Deploys are the statistics of some days.
type Deploys struct {
	All Tally
	// Days has each day, oldest first. The other lists have those with the most failures first.
	Days, Projects, Apps, Causes []*Tally
	// Unrecovered counts the apps whose last deploy has failed.
	Unrecovered int
}

// Deploys sums up those of the last days, today included, that the caller may see. project and app may be empty.
func (s *History) Deploys(ctx context.Context, days int, project, app string) (*Deploys, error) {
	from := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-days)
	outcomes, err := s.store.Outcomes(ctx, store.Filter{
		Project: project, App: app, Deploys: true, Search: store.Search{From: from}, Visible: s.apps.viewer(ctx).Sees,
	})
	if err != nil {
		return nil, err
	}
	return sumUp(outcomes, from, days), nil
}

type tallies map[string]*Tally

func (all tallies) of(name string) *Tally {
	if all[name] == nil {
		all[name] = &Tally{Name: name}
	}
	return all[name]
}

func (all tallies) worstFirst() []*Tally {
	return slices.SortedFunc(maps.Values(all), func(a, b *Tally) int {
		return cmp.Or(b.Failed-a.Failed, b.Total()-a.Total(), cmp.Compare(a.Name, b.Name))
	})
}

// sumUp takes the outcomes oldest first.
func sumUp(outcomes []model.Outcome, from time.Time, days int) *Deploys {
	d, byDay, byProject, byApp, byCause := &Deploys{}, tallies{}, tallies{}, tallies{}, tallies{}
	for i := range days {
		d.Days = append(d.Days, byDay.of(from.AddDate(0, 0, i).Format(time.DateOnly)))
	}
	talliesOf := func(o model.Outcome) []*Tally {
		return []*Tally{&d.All, byDay.of(o.StartedAt.Format(time.DateOnly)), byProject.of(o.Project), byApp.of(o.App)}
	}
	firstFailures := map[string]model.Outcome{}
	for _, o := range outcomes {
		for _, t := range talliesOf(o) {
			switch {
			case o.Succeeded:
				t.Succeeded, t.durations = t.Succeeded+1, append(t.durations, o.FinishedAt.Sub(o.StartedAt))
			case o.Terminated:
				t.Terminated++
			default:
				t.Failed++
			}
		}
		switch first, failing := firstFailures[o.App]; {
		case o.Succeeded && failing:
			for _, t := range talliesOf(first) {
				t.recoveries = append(t.recoveries, o.FinishedAt.Sub(first.FinishedAt))
			}
			delete(firstFailures, o.App)
		case !o.Succeeded && !o.Terminated:
			if byCause.of(o.Cause).Failed++; !failing {
				firstFailures[o.App] = o
			}
		}
	}
	d.Projects, d.Apps, d.Causes, d.Unrecovered = byProject.worstFirst(), byApp.worstFirst(), byCause.worstFirst(), len(firstFailures)
	return d
}
