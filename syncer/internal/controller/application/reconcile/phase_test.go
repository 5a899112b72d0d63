package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

// play has things happen to the writer, one after another. Any other word is the name of a job, whose next step is taken.
func (f *fake) play(script string) {
	p := f.processes[0]
	for word := range strings.FieldsSeq(script) {
		f.now = f.now.Add(time.Second)
		switch word {
		case "auto":
			f.edit(func(app *api.Application) { app.Spec.SyncPolicy = selfHeal() })
			p.seen = NewObject(f.app)
			p.seen.SpecVersion++
		case "request":
			f.request(model.SyncRequest{})
		case "withdraw":
			f.edit(func(app *api.Application) { app.Operation = nil })
		case "others-running", "others-ended":
			phase := map[string]api.OperationPhase{"others-running": api.Running, "others-ended": api.Succeeded}[word]
			f.edit(func(app *api.Application) {
				app.Status.OperationState = &api.OperationState{Phase: phase, Operation: api.Operation{Sync: &api.SyncOperation{}}, StartedAt: metav1.Unix(1, 0)}
			})
		case "automated":
			f.edit(func(app *api.Application) { app.Status.OperationState.Operation.InitiatedBy.Automated = true })
		case "terminating":
			f.edit(func(app *api.Application) { app.Status.OperationState.Phase = api.Terminating })
		case "ended-elsewhere":
			f.edit(func(app *api.Application) { app.Status.OperationState.Phase = api.Succeeded })
		case "delete":
			f.delete()
		case "terminate":
			p.post(Terminate{Reply: make(chan *api.OperationState, 1)})
		case "lose":
			f.giveLease(f.processes[1])
		case "win", "lapse":
			f.giveLease(p)
			continue
		case "fail", "interrupt":
			exit := OperationExited{Err: errDown}
			if word == "fail" {
				exit = OperationExited{State: &api.OperationState{Phase: api.Failed}}
				if state := p.state.Operation.State; state != nil {
					exit.State.Operation = state.Operation
				}
			}
			p.jobs = slices.DeleteFunc(p.jobs, func(j job) bool { return j.name == "operation" })
			p.post(exit)
		default:
			f.require(p.pending(word) >= 0, "there is a job "+word)
			p.finish(p.pending(word))
			continue
		}
		if f.app.ResourceVersion != p.seen.ResourceVersion {
			version := p.seen.SpecVersion
			p.watch()
			p.seen.SpecVersion = version
		}
		p.reconcile()
	}
}

// How each phase is reached, from an app that has been compared and is OutOfSync.
const (
	toExternal = "lose others-running"
	toQueued   = "auto compare reload"
	toStarting = "request reload"
	toRunning  = toStarting + " operation patch"
	toStopping = toRunning + " terminate"
	toEnded    = toRunning + " fail"
)

func TestEveryTransition(t *testing.T) {
	t.Parallel()
	tests := []struct {
		setup, event string
		from         Phase
		trigger      trigger
		to           Phase
		// effect is one that the event must cause.
		effect Effect
	}{
		{"lose", "others-running", Idle, seenRunning, External, nil},
		{"auto compare", "reload", Idle, enqueued, Queued, RunOperation{}},
		{"request", "reload", Idle, started, Starting, RunOperation{}},

		{toExternal, "others-ended", External, seenEnded, Idle, nil},
		{toExternal + " automated win", "reload", External, enqueued, Queued, RunOperation{}},
		{toExternal + " win", "reload", External, started, Running, RunOperation{}},

		{toQueued, "operation", Queued, admitted, Starting, nil},
		{toQueued, "terminate", Queued, stopped, Stopping, CancelOperation{}},
		{toQueued, "lose", Queued, lost, Abandoned, CancelOperation{}},
		{toQueued, "request", Queued, lost, Abandoned, CancelOperation{}},
		{toQueued, "fail", Queued, ended, Ended, Compare{}},
		{toQueued, "interrupt", Queued, interrupted, Idle, nil},

		{toStarting + " operation", "patch", Starting, recorded, Running, Reply[error]{}},
		{toStarting, "terminate", Starting, stopped, Stopping, CancelOperation{}},
		{toStarting, "delete", Starting, stopped, Stopping, CancelOperation{}},
		{toStarting, "withdraw", Starting, lost, Abandoned, CancelOperation{}},
		{toStarting + " operation", "lose", Starting, lost, Abandoned, Reply[error]{}},
		{toStarting, "fail", Starting, ended, Ended, Compare{}},
		{toStarting, "interrupt", Starting, interrupted, Idle, nil},

		{toRunning, "terminate", Running, stopped, Stopping, CancelOperation{}},
		{toRunning, "terminating", Running, stopped, Stopping, CancelOperation{}},
		{toRunning, "delete", Running, stopped, Stopping, CancelOperation{}},
		{toRunning, "lose", Running, lost, Abandoned, CancelOperation{}},
		{toRunning, "ended-elsewhere", Running, lost, Abandoned, CancelOperation{}},
		{toRunning, "lapse", Running, lost, Abandoned, CancelOperation{}},
		{toRunning + " operation operation", "operation", Running, ended, Ended, nil},
		{toRunning, "interrupt", Running, interrupted, External, nil},

		{toStopping, "lose", Stopping, lost, Abandoned, nil},
		{toStopping, "operation", Stopping, ended, Ended, nil},
		{toStopping, "interrupt", Stopping, interrupted, External, nil},

		{toStarting + " lose", "fail", Abandoned, ended, Idle, nil},
		{toStarting + " lose", "operation", Abandoned, interrupted, Idle, nil},

		{toEnded + " compare", "patch", Ended, written, Idle, nil},
		{toStopping + " operation compare", "patch", Ended, written, Idle, Reply[*api.OperationState]{}},
		{toEnded, "lose", Ended, lost, External, nil},
	}
	covered := map[Phase][]trigger{}
	for _, test := range tests {
		covered[test.from] = append(covered[test.from], test.trigger)
		t.Run(test.setup+" then "+test.event, func(t *testing.T) {
			f := newFake(t, 1, nil)
			p := f.processes[0]
			f.settle(time.Minute)
			f.play(test.setup)
			f.require(p.state.Operation.Phase == test.from, fmt.Sprint("the setup leads to ", test.from))
			f.play(test.event)
			f.require(p.state.Operation.Phase == test.to, fmt.Sprint("the event leads to ", test.to))
			sameType := func(e Effect) bool { return fmt.Sprintf("%T", e) == fmt.Sprintf("%T", test.effect) }
			f.require(test.effect == nil || slices.ContainsFunc(p.effects, sameType), fmt.Sprintf("it causes %T, among %#v", test.effect, p.effects))
		})
	}
	for from, next := range transitions {
		for trigger, to := range next {
			if !slices.Contains(covered[from], trigger) {
				t.Errorf("no row for trigger %d, from %v to %v", trigger, from, to)
			}
		}
	}
}

func TestATerminateOutlastsAnInterruptedRun(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, nil)
	f.settle(time.Minute)
	f.play(toStopping + " interrupt")
	f.settle(time.Minute)
	f.require(f.live == nothing && operation.OutcomeOf(f.app.Status.OperationState) == operation.OutcomeTerminated, "the resumed operation stops at once")
}

func TestAnEndThatIsOnItsWayIsNotResumed(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, nil)
	f.settle(time.Minute)
	f.play(toEnded + " compare lapse compare")
	p := f.processes[0]
	f.require(p.pending("patch") >= 0 && p.pending("reload") < 0, "the Application is read only after the write that is on its way")
	f.play("patch")
	f.require(p.pending("operation") < 0 && !operation.InProgress(f.app), "the operation stays ended")
}

func TestARollbackRightAfterAFailoverIsHeld(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, selfHeal())
	f.settle(time.Minute)
	f.commits = append(f.commits, 2)
	f.writer.commit, f.writer.due = 1, DueSource
	f.settle(time.Minute)
	f.require(f.live == 2 && f.processes[1].commit == 0, "only the writer has heard of the bad commit, and has deployed it")

	f.giveLease(f.processes[1])
	f.request(model.SyncRequest{Rollback: new(int64(0))})
	f.settle(10 * time.Minute)
	f.require(f.live == 1, "the bad commit stays away")
}
