package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/ownership/peers"
)

var errDown = errors.New("it does not answer")

// fake is one set, whose generator lists the directories of a repository, and two processes of which one holds the Lease.
type fake struct {
	t     *testing.T
	rng   *rand.Rand
	now   time.Time
	trace []string

	set  *api.ApplicationSet
	apps map[string]*api.Application
	// commits has the names that each one generates. followed is the newest that has been acted on.
	commits  [][]string
	followed int
	writes   int
	// excused are the apps that may go: those that were left out while others stayed, and those that a person has confirmed.
	excused map[types.UID]bool

	gitDown, apiDown, unlisted bool
	processes                  [2]*process
	writer                     *process
	leaseSince                 time.Time
}

// process is one Headway. Its copy of the repository lags until it asks, or a webhook comes.
type process struct {
	*fake
	state    State
	requests Requests
	commit   int
	// running is the run of the generators, and generated the last that has ended, at generatedAt.
	running     *Generate
	generated   *Generated
	generatedAt int
}

func (f *fake) require(holds bool, rule string) {
	f.t.Helper()
	if !holds {
		f.t.Fatalf("broken: %s\n%s", rule, strings.Join(f.trace[max(0, len(f.trace)-40):], "\n"))
	}
}

func (f *fake) head() int { return len(f.commits) - 1 }

func (f *fake) start() *process {
	return &process{fake: f, state: NewState(f.set, time.Time{}), commit: f.head()}
}

func (f *fake) giveLease(p *process) { f.writer, f.leaseSince = p, f.now }

func (p *process) generate() {
	if p.running == nil {
		return
	}
	expansion := &generators.Expansion{}
	if p.running.Refresh && !p.gitDown {
		p.commit = p.head()
	}
	if p.running.Refresh && p.gitDown {
		expansion.Failures = []generators.Failure{{Err: errDown}}
	} else {
		for _, name := range p.commits[p.commit] {
			expansion.Apps = append(expansion.Apps, generators.App{Object: &api.Application{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.ApplicationSpec{Source: &api.Source{Path: name}},
			}})
		}
	}
	p.generated, p.generatedAt, p.running = &Generated{Run: p.running.Run, Expansion: expansion, At: p.now}, p.commit, nil
}

func (p *process) observe() Observed {
	seen := Observed{Set: p.set, Requests: p.requests, Generated: p.generated, Refusal: errDown}
	if p.requests = (Requests{}); p.writer == p {
		seen.Refusal, seen.LeaseSince = nil, p.leaseSince
	}
	if p.unlisted {
		seen.Unknown = errDown
		return seen
	}
	live := map[string]*peers.App{}
	for _, name := range slices.Sorted(maps.Keys(p.apps)) {
		live[name] = &peers.App{ID: name, Object: p.apps[name], State: &peers.State{Spec: &p.apps[name].Spec, Sync: api.Synced, Health: api.Healthy}}
		seen.Owned = append(seen.Owned, *live[name])
	}
	if p.generated != nil {
		for _, app := range p.generated.Apps {
			seen.Wanted = append(seen.Wanted, Wanted{App: &app, Live: live[app.Object.Name]})
		}
	}
	return seen
}

func (p *process) round() {
	seen := p.observe()
	for name, app := range p.apps {
		names := p.commits[p.generatedAt]
		if len(names) > 0 && !slices.Contains(names, name) || p.set.Annotations[api.AnnotationMassDeletion] != "" {
			p.excused[app.UID] = true
		}
	}
	for calls := 0; ; calls++ {
		p.require(calls <= int(reporting), "a round ends")
		p.now = p.now.Add(time.Millisecond)
		var result Result
		p.state, result = Reconcile(p.state, seen, p.now)
		seen.Outcome = Outcome{Apps: map[string]AppFailure{}}
		for _, effect := range result.Effects {
			p.run(effect, &seen.Outcome)
		}
		if result.Report != nil {
			p.require(result.RequeueAt.Before(p.now.Add(2*time.Minute)), "an ApplicationSet always has a next round")
			return
		}
	}
}

func (p *process) run(effect Effect, outcome *Outcome) {
	switch effect := effect.(type) {
	case Generate:
		p.require(p.running == nil, "only one run of the generators at a time")
		p.running = &effect
		return
	case CancelGenerate:
		return
	}
	p.require(p.writer == p, "only the holder of the Lease writes")
	if p.writes++; p.apiDown || outcome.Err != nil {
		outcome.Err = errDown
		return
	}
	switch effect := effect.(type) {
	case WriteStatus:
		p.set = p.set.DeepCopy()
		p.set.Status = effect.Status
	case ChangeApps:
		for _, change := range effect.Changes {
			p.change(change)
		}
	}
}

func (p *process) change(change Change) {
	p.trace = append(p.trace, fmt.Sprint(change.Verb, " ", change.Name, " at commit ", p.generatedAt))
	p.require(!p.unlisted && len(p.generated.Failures) == 0, "nothing is concluded from what is not known")
	p.require(p.generatedAt >= p.followed, "an ApplicationSet never goes back to an older commit")
	p.followed = p.generatedAt
	names := p.commits[p.generatedAt]
	if change.Verb == Delete {
		p.require(!slices.Contains(names, change.Name), "an app that is generated is not deleted")
		p.require(p.excused[change.Live.Object.UID], "an ApplicationSet is emptied only once a person has confirmed that")
		delete(p.apps, change.Name)
		return
	}
	app := change.Wanted.DeepCopy()
	app.UID, app.OwnerReferences = types.UID(fmt.Sprint(p.now.UnixNano(), app.Name)), []metav1.OwnerReference{*metav1.NewControllerRef(p.set, api.ApplicationSetKind)}
	p.apps[app.Name] = app
}

func (f *fake) answer(code string) {
	f.set = f.set.DeepCopy()
	f.set.Annotations = map[string]string{api.AnnotationMassDeletion: code}
}

func (f *fake) someNames() []string {
	return slices.DeleteFunc(strings.Fields("a b c d e f g h"), func(string) bool { return f.rng.IntN(3) == 0 })
}

var disturbances = map[string]func(*process){
	"a commit":                         func(p *process) { p.commits = append(p.commits, p.someNames()) },
	"a commit that removes everything": func(p *process) { p.commits = append(p.commits, nil) },
	"a webhook":                        func(p *process) { p.commit, p.requests.SourceChanged = p.head(), true },
	"a refresh":                        func(p *process) { p.requests.Refresh = true },
	"an app is deleted by hand":        func(p *process) { delete(p.apps, "a") },
	"a confirmation":                   func(p *process) { p.answer(p.writer.state.HeldDeletion) },
	"git fails or recovers":            func(p *process) { p.gitDown = !p.gitDown && p.rng.IntN(2) == 0 },
	"the API server fails or recovers": func(p *process) { p.apiDown = !p.apiDown && p.rng.IntN(2) == 0 },
	"the apps are unknown or known":    func(p *process) { p.unlisted = !p.unlisted && p.rng.IntN(2) == 0 },
	"a failover":                       func(p *process) { p.giveLease(p) },
	"an edit of the spec": func(p *process) {
		p.set = p.set.DeepCopy()
		p.set.Generation++
	},
	"a crash": func(p *process) {
		if *p = *p.start(); p.writer == p {
			p.giveLease(p)
		}
	},
}

func (f *fake) settle() {
	for range 20 {
		f.now = f.now.Add(15 * time.Second)
		for _, p := range f.processes {
			p.generate()
			p.round()
		}
	}
}

func TestRulesHoldUnderRandomEvents(t *testing.T) {
	t.Parallel()
	names := slices.Sorted(maps.Keys(disturbances))
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := &fake{t: t, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), set: newSet(t, ""), apps: map[string]*api.Application{}, excused: map[types.UID]bool{}}
			f.commits = [][]string{f.someNames()}
			f.processes = [2]*process{f.start(), f.start()}
			f.giveLease(f.processes[0])
			for range 200 {
				f.now = f.now.Add(time.Duration(1+f.rng.IntN(2000)) * time.Millisecond)
				at := f.rng.IntN(2)
				switch p, roll := f.processes[at], f.rng.IntN(4); roll {
				case 0:
					name := names[f.rng.IntN(len(names))]
					f.trace = append(f.trace, fmt.Sprint("process ", at, ": ", name))
					disturbances[name](p)
				case 1:
					p.generate()
				default:
					p.round()
				}
			}
			f.gitDown, f.apiDown, f.unlisted = false, false, false
			f.answer("allow")
			disturbances["a webhook"](f.writer)
			f.settle()
			f.require(slices.Equal(slices.Sorted(maps.Keys(f.apps)), f.commits[f.head()]) || len(f.apps)+len(f.commits[f.head()]) == 0, "the ApplicationSet ends with the apps of the last commit")
			f.require(f.set.Status.Condition(api.ResourcesUpToDate).Status == metav1.ConditionTrue, "its status says so")

			f.writes = 0
			disturbances["a crash"](f.writer)
			f.settle()
			f.require(f.writes == 0, "an ApplicationSet at rest costs no write, nor does a restart")
		})
	}
}
