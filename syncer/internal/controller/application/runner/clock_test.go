package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

func plainSync() api.Operation { return api.Operation{Sync: &api.SyncOperation{Prune: true}} }

func hook(name string, phase api.Phase, f fate) thing {
	return thing{Kind: "Job", Name: name, Fate: f, Annotations: manifest.Annotations{api.AnnotationHook: string(phase)}}
}

// behind returns the thing, and a later wave that has to wait for it.
func behind(first thing) []thing {
	return []thing{first, {Kind: "ConfigMap", Name: "next", Annotations: manifest.Annotations{api.AnnotationSyncWave: "1"}}}
}

func TestDeadlines(t *testing.T) {
	web := func(f fate, takes time.Duration, timeout string) thing {
		return thing{Kind: "Deployment", Name: "web", Fate: f, Takes: takes, Annotations: manifest.Annotations{api.AnnotationTimeout: timeout}}
	}
	tests := map[string]struct {
		first      thing
		appTimeout string
		window     time.Duration
		after      time.Duration
		phase      api.OperationPhase
		message    string
	}{
		"an hour by default":         {web(hangs, 0, ""), "", 0, time.Hour, api.Failed, "Timed out. Waiting for Deployment web to be healthy"},
		"ten minutes on a blocker":   {web(blocked, 0, ""), "", 0, 10 * time.Minute, api.Failed, "Deployment web > image not found"},
		"the app's own":              {web(hangs, 0, ""), "90", 0, 90 * time.Second, api.Failed, "Timed out"},
		"the app's never":            {web(works, 70*time.Minute, ""), "0", 0, 70 * time.Minute, api.Succeeded, ""},
		"the object's own, shorter":  {web(hangs, 0, "5m"), "", 0, 5 * time.Minute, api.Failed, "Gave up after 5m0s"},
		"the object's own, longer":   {web(blocked, 0, "20m"), "1m", 0, 20 * time.Minute, api.Failed, "Gave up after 20m0s"},
		"suspension does not count":  {web(suspends, 5*time.Minute, ""), "1m", 0, 5 * time.Minute, api.Succeeded, ""},
		"nor in the object's own":    {web(suspends, 5*time.Minute, "1m"), "", 0, 5 * time.Minute, api.Succeeded, ""},
		"a window does not count":    {web(hangs, 0, ""), "1m", 5 * time.Minute, 6 * time.Minute, api.Failed, "Timed out"},
		"a blind rule pauses":        {thing{Kind: "Widget", Name: "w"}, "", 0, executor.BlindPause, api.Succeeded, ""},
		"an unreadable one is named": {web(works, 0, "soon"), "", 0, 0, api.Failed, `headway/timeout is "soon"`},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := newSimulation(1, behind(test.first)...), time.Now()
				s.app.Annotations = map[string]string{api.AnnotationTimeout: test.appTimeout}
				s.hold = func() *executor.Hold {
					if time.Since(start) < test.window {
						return &executor.Hold{Wait: model.Wait{Reason: "Held by a window"}}
					}
					return nil
				}
				err := s.sync(t.Context(), plainSync())
				state, off := s.state(), (time.Since(start) - test.after).Abs()
				if err != nil || state.Phase != test.phase || !strings.Contains(state.Message, test.message) || off > time.Second+test.after/60 {
					t.Errorf("%s after %s (%v); want %s after %s, with %q\n%s", state.Phase, time.Since(start), err, test.phase, test.after, test.message, s)
				}
			})
		})
	}
}

func TestARestartResetsNoClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSimulation(1, behind(thing{Kind: "Deployment", Name: "web", Fate: blocked, Exists: true})...), time.Now()
		s.crashes = []int{100}
		err := s.sync(t.Context(), plainSync())
		if took := time.Since(start); err != nil || s.process != 2 || took > executor.BlockerTimeout+5*time.Second || s.timeline().Steps()[0].Action != model.ActionUpdate {
			t.Errorf("failed after %s in process %d (%v): %+v", took, s.process, err, s.timeline().Steps())
		}
	})
}

func TestARunningSyncCanBeGivenMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, behind(thing{Kind: "Deployment", Name: "web", Takes: 2 * time.Minute})...)
		s.app.Annotations = map[string]string{api.AnnotationTimeout: "1m"}
		time.AfterFunc(50*time.Second, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.app = s.app.DeepCopy()
			s.app.Annotations[api.AnnotationTimeout] = "3m"
		})
		if err := s.sync(t.Context(), plainSync()); err != nil || s.state().Phase != api.Succeeded {
			t.Errorf("error %v\n%s", err, s)
		}
	})
}

func TestABlockerAmongThousandsIsSoonNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var things []thing
		for i := range 1000 {
			things = append(things, thing{Kind: "ConfigMap", Name: fmt.Sprint("c", i), Extra: true})
		}
		things[999].Fate = sticks
		s := newSimulation(1, things...)
		deleting(s, model.DeleteRequest{})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_ = s.delete(ctx)
		if message := s.state().Message; !strings.Contains(message, "c999 > finalizer") || len(s.messages) > 3 {
			t.Errorf("after %d writes: %s", len(s.messages), message)
		}
	})
}

func TestADeletionSparesWhatOnlyTheStatusListsAndIsNotItsToTouch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, thing{Kind: "Secret", Name: "forbidden", Extra: true, Forbidden: true},
			thing{Kind: "Secret", Name: "excluded", Extra: true, Excluded: true}, thing{Kind: "Secret", Name: "plain", Extra: true})
		for _, it := range s.things {
			s.app.Status.Resources = append(s.app.Status.Resources, api.ResourceStatus{Kind: it.Kind, Namespace: "shop", Name: it.Name})
		}
		deleting(s, model.DeleteRequest{})
		if err := s.delete(t.Context()); err != nil || s.state().Message != "Deleted the app and 1 object. Kept 1 object." || len(s.live) != 2 {
			t.Errorf("error %v\n%s", err, s)
		}
	})
}

func TestAPanicEndsTheOperationAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, op := newSimulation(1, behind(thing{Kind: "Deployment", Name: "web", Fate: panics})...), plainSync()
		op.Retry.Limit = 5
		err := s.sync(t.Context(), op)
		if end := s.timeline(); err != nil || end.Phase != api.Error || end.Cause.Code != "Panic" || len(s.events) != 1 || s.panics.Load() != 1 {
			t.Errorf("error %v, after %d panics\n%s", err, s.panics.Load(), s)
		}
	})
}

func TestASyncOfWhatTheAppDoesNotHaveFails(t *testing.T) {
	for want, req := range map[string]model.SyncRequest{
		"names ConfigMap nope,":      {Sync: api.SyncOperation{Resources: []api.SyncResource{{Kind: "ConfigMap", Name: "a"}, {Kind: "ConfigMap", Name: "nope"}}}},
		"names ConfigMap shop/nope,": {Recreate: []model.Ref{{Kind: "ConfigMap", Namespace: "shop", Name: "nope"}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSimulation(1, thing{Kind: "ConfigMap", Name: "a"})
			op, _ := operation.NewSync(s.app, req, false, operation.NewID())
			if err := s.sync(t.Context(), op); err != nil || s.state().Phase != api.Failed || !strings.Contains(s.state().Message, want) || len(s.events) > 0 {
				t.Errorf("error %v\n%s", err, s)
			}
		})
	}
}

func TestTimeoutRunsSyncFailAndLeavesTheHookRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, hook("migrate", api.PreSync, hangs), hook("alert", api.SyncFail, works))
		s.app.Annotations = map[string]string{api.AnnotationTimeout: "1m"}
		err := s.sync(t.Context(), plainSync())
		if err != nil || s.count("create", "alert") != 1 || s.count("delete", "migrate") != 0 || s.count("release", "migrate") != 1 {
			t.Errorf("error %v\n%s", err, s)
		}
	})
}

func TestOnlyAStalledOrBlockedSyncWithNoHookAtWorkGivesWay(t *testing.T) {
	tests := map[string]struct {
		first           thing
		atOnce, stalled bool
	}{
		"a rollout":                {thing{Kind: "Deployment", Name: "web", Fate: hangs}, false, true},
		"a blocked rollout":        {thing{Kind: "Deployment", Name: "web", Fate: blocked}, true, true},
		"a running hook":           {hook("migrate", api.PreSync, hangs), false, false},
		"a hook that cannot start": {hook("migrate", api.PreSync, blocked), true, true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSimulation(1, behind(test.first)...)
				ctx, cancel := context.WithCancelCause(t.Context())
				go func() { _ = s.sync(ctx, plainSync()) }()
				time.Sleep(executor.StallAfter - time.Second)
				if op := s.timeline(); op.Wait.Stalled || op.Wait.Cause == nil || s.supersedable() != test.atOnce {
					t.Errorf("before the stall: %s", op.Message)
				}
				time.Sleep(3 * time.Second)
				if op := s.timeline(); !op.Wait.Stalled || s.supersedable() != test.stalled || !strings.HasSuffix(s.state().Message, op.Message) {
					t.Errorf("supersedable is %v: %s", s.supersedable(), op.Message)
				}
				cancel(operation.ErrSuperseded)
				lingering()
				if operation.OutcomeOf(s.state()) != operation.OutcomeSuperseded || s.count("delete", "migrate") > 0 {
					t.Errorf("want it superseded, with no hook deleted\n%s", s)
				}
			})
		})
	}
}

func TestRetriesBackOffAndKeepTheirAttemptsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, op, start := newSimulation(1, hook("migrate", api.PreSync, degrades)), plainSync(), time.Now()
		op.Retry = api.Retry{Limit: 3, Backoff: &api.Backoff{MaxDuration: "30"}}
		err := s.sync(t.Context(), op)
		var starts []time.Duration
		for _, attempt := range s.timeline().Attempts {
			starts = append(starts, attempt.StartedAt.Sub(start).Round(time.Second)/time.Second)
		}
		if err != nil || !slices.Equal(starts, []time.Duration{0, 10, 30, 60}) || s.count("create", "migrate") != 4 || s.state().RetryCount != 3 {
			t.Errorf("attempts began at seconds %d (%v)\n%s", starts, err, s)
		}
	})
}

func TestPlainSyncWritesItsStatusTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, behind(thing{Kind: "Deployment", Name: "web", Takes: 600 * time.Millisecond})...)
		if err := s.sync(t.Context(), plainSync()); err != nil || len(s.messages) != 2 || !operation.WritesHistory(s.state()) {
			t.Errorf("error %v\n%s", err, s)
		}
	})
}

func TestResumeMixesNoTwoRenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, behind(hook("migrate", api.PreSync, hangs))...)
		s.crashes = []int{12}
		time.AfterFunc(10*time.Millisecond, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.digest = "two"
		})
		op := plainSync()
		op.Retry.Limit = 5
		err := s.sync(t.Context(), op)
		if cause := s.timeline().Cause; err != nil || cause.Code != codeRenderChanged || s.count("create", "migrate") != 1 || s.count("release", "migrate") != 1 {
			t.Errorf("error %v\n%s", err, s)
		}
	})
}
