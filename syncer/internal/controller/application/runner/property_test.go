package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

func drawThings(t *rapid.T, phases ...string) []thing {
	things := make([]thing, rapid.IntRange(0, 7).Draw(t, "things"))
	for i := range things {
		it := thing{
			Kind: rapid.SampledFrom([]string{"ConfigMap", "Deployment", "Job", "Job"}).Draw(t, "kind"), Name: fmt.Sprint("o", i), Fate: works,
			Annotations: manifest.Annotations{api.AnnotationSyncWave: fmt.Sprint(rapid.IntRange(-1, 1).Draw(t, "wave"))},
			Takes:       rapid.SampledFrom([]time.Duration{0, 3 * time.Millisecond, 5 * time.Second}).Draw(t, "takes"),
			Exists:      rapid.Bool().Draw(t, "exists"),
		}
		if rapid.IntRange(0, 5).Draw(t, "luck") == 5 {
			it.Fate = rapid.SampledFrom([]fate{degrades, refusedLate, flaky, invalid, hangs, blocked, sticks}).Draw(t, "fate")
		}
		switch role := rapid.IntRange(0, 5).Draw(t, "role"); {
		case role == 0:
			it.Extra = true
		case role <= 3 && it.Kind != "Deployment":
			it.Annotations[api.AnnotationHook] = rapid.SampledFrom(phases).Draw(t, "phase")
			it.Annotations[api.AnnotationHookDeletePolicy] = rapid.SampledFrom([]string{"", "HookSucceeded", "BeforeHookCreation,HookSucceeded,HookFailed"}).Draw(t, "policy")
		case role == 4:
			it.Annotations[api.AnnotationSyncOptions] = "Force=true,Replace=true"
		}
		things[i] = it
	}
	return things
}

func drawSimulation(t *rapid.T, phases ...string) *simulation {
	s := newSimulation(rapid.Uint64().Draw(t, "seed"), drawThings(t, phases...)...)
	s.crashes = rapid.SliceOfN(rapid.IntRange(1, 60), 0, 4).Draw(t, "crashes")
	s.loseEvents = rapid.Bool().Draw(t, "lose events")
	return s
}

func drawMoment(t *rapid.T, label string) time.Duration {
	return rapid.SampledFrom([]time.Duration{0, 0, 0, 0, 2 * time.Millisecond, 9 * time.Millisecond, time.Second, 7 * time.Second}).Draw(t, label)
}

// lingering lets what goes on after a termination come to its end.
func lingering() {
	time.Sleep(lingerFor + executor.WriteTimeout)
	synctest.Wait()
}

func TestEverySyncEndsAndKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := drawSimulation(t, "PreSync", "Sync", "PostSync", "SyncFail")
			const timeout = 2 * time.Minute
			s.app.Annotations = map[string]string{api.AnnotationTimeout: timeout.String()}
			op := api.Operation{
				Sync:  &api.SyncOperation{Prune: true, DryRun: rapid.IntRange(0, 7).Draw(t, "dry run") == 7},
				Retry: api.Retry{Limit: rapid.Int64Range(-1, 2).Draw(t, "retries")},
			}
			start := time.Now()
			if after := drawMoment(t, "hang"); after > 0 {
				s.hangFrom = start.Add(after)
			}
			ctx, cancel := context.WithCancelCause(context.Background())
			defer cancel(nil)
			// Each crash before the first checkpoint starts the clock again.
			limit := time.Duration(len(s.crashes)+1)*timeout + failHookTimeout + 2*executor.HookCleanupTimeout
			terminate := drawMoment(t, "terminate")
			if terminate > 0 {
				defer time.AfterFunc(terminate, func() { cancel(operation.ErrTerminated) }).Stop()
				limit = terminate + time.Second*time.Duration(1+len(s.crashes))
			}

			err := s.sync(ctx, op)
			took := time.Since(start)
			lingering()

			state := s.state()
			if err != nil || !state.Phase.Ended() || took > limit {
				t.Fatalf("after %s: phase %s, error %v; want an end within %s\n%s", took, state.Phase, err, limit, s)
			}
			if op.Sync.DryRun && len(s.events) > 0 {
				t.Fatalf("a dry run wrote\n%s", s)
			}
			if faults := slices.Concat(s.faults, repeats(s), startsAfterFailure(s), wrongEnd(s, op, terminate > 0)); len(faults) > 0 {
				t.Fatalf("%s\n%s", strings.Join(faults, "\n"), s)
			}
		})
	})
}

// repeats finds a Job that was created twice in one attempt.
func repeats(s *simulation) (faults []string) {
	seen := map[string]bool{}
	for _, e := range s.events {
		key := fmt.Sprint(e.ref, e.at, " in attempt ", e.attempt)
		if e.verb == "create" && e.ref.Kind == "Job" {
			if seen[key] {
				faults = append(faults, "ran twice: "+key)
			}
			seen[key] = true
		}
	}
	return faults
}

// startsAfterFailure finds a write that began after another of its attempt had failed.
func startsAfterFailure(s *simulation) (faults []string) {
	for i, failure := range s.events {
		if failure.verb != "failure" {
			continue
		}
		// An earlier step may yet free an address, so that write is tried again while the rest of its batch goes on.
		curable := s.thing(failure.ref).Fate == refusedLate
		later := slices.DeleteFunc(slices.Clone(s.events[i:]), func(e event) bool {
			sameBatch := e.at == failure.at && e.ref.Kind == failure.ref.Kind
			// A request that was on its way takes a millisecond to arrive.
			return e.verb != "write" || e.at.Phase == api.SyncFail || (curable && sameBatch) ||
				e.attempt != failure.attempt || e.process != failure.process || e.time.Sub(failure.time) <= time.Millisecond
		})
		if len(later) > 0 {
			faults = append(faults, fmt.Sprint(later[0].ref, " started after ", failure.ref, " had failed"))
		}
	}
	return faults
}

// wrongEnd checks the verdict against the cluster.
func wrongEnd(s *simulation, op api.Operation, terminated bool) (faults []string) {
	state, undisturbed := s.state(), !terminated && s.hangFrom.IsZero()
	sound := !slices.ContainsFunc(s.things, func(t thing) bool { return t.Fate != works })
	if undisturbed && sound && state.Phase != api.Succeeded {
		faults = append(faults, "nothing is wrong, but the sync failed")
	}
	for _, t := range s.things {
		live := s.live[t.ref()]
		if live != nil && !live.release && undisturbed {
			faults = append(faults, t.Name+" still has the hook finalizer")
		}
		if state.Phase != api.Succeeded || op.Sync.DryRun || t.Annotations[api.AnnotationHook] == "SyncFail" {
			continue
		}
		if done := s.count("write", t.Name) > 0 || (t.Extra && (live == nil || live.deleting)); !done {
			faults = append(faults, "the sync succeeded without "+t.Name)
		}
	}
	return faults
}

func deleting(s *simulation, req model.DeleteRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.app = s.app.DeepCopy()
	operation.NewDeletion(s.app, req).Request(s.app)
	if s.app.DeletionTimestamp == nil {
		s.app.Finalizers = append(s.app.Finalizers, api.FinalizerPreDelete, api.FinalizerPostDelete)
		s.app.DeletionTimestamp = new(metav1.Now())
	} else {
		s.cancel(operation.ErrReplaced)
	}
}

func TestEveryDeletionEndsOnceItIsForced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := drawSimulation(t, "PreDelete", "PostDelete")
			if after := drawMoment(t, "hang"); after > 0 {
				s.hangFrom = time.Now().Add(after)
			}
			deleting(s, model.DeleteRequest{})
			force := model.DeleteRequest{Force: true, RemoveFinalizers: true}
			forceAt := time.Now().Add(time.Minute)
			defer time.AfterFunc(time.Minute, func() { deleting(s, force) }).Stop()

			err := s.delete(context.Background())
			late := time.Since(forceAt)
			lingering()

			if state := s.state(); err != nil || state.Phase != api.Succeeded || late > time.Duration(1+len(s.crashes))*executor.LeaveAfter {
				t.Fatalf("%s after the force: phase %s, error %v\n%s", late, state.Phase, err, s)
			}
			faults := slices.Concat(s.faults, repeats(s))
			for _, live := range s.live {
				if s.hangFrom.IsZero() && !live.deleting {
					faults = append(faults, live.Name+" is left")
				}
			}
			if len(faults) > 0 {
				t.Fatalf("%s\n%s", strings.Join(faults, "\n"), s)
			}
		})
	})
}
