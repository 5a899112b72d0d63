package isolate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var limits = Limits{MemoryBytes: 64 << 20, CPU: time.Minute, OutputBytes: 1 << 20}

var (
	actor = Define("actor", limits, act)
	// hurried is apart, since filling memory can take any processor time.
	hurried = Define("hurried", Limits{MemoryBytes: 64 << 20, CPU: 200 * time.Millisecond}, act)
	// crowded has lanes of its own, for the test that fills them.
	crowded = Define("crowded", limits, act)
)

func init() {
	actor.ServeIfChild()
	hurried.ServeIfChild()
	crowded.ServeIfChild()
}

func act(what string) (string, error) {
	switch what {
	case "pid":
		return fmt.Sprint(os.Getpid()), nil
	case "environment":
		fmt.Println("noise")
		return os.Getenv("HEADWAY_TEST_SECRET"), nil
	case "fail":
		return "", errors.New("its own error")
	case "panic":
		panic("oops")
	case "exit":
		os.Exit(3)
	case "spin":
		for {
			_ = time.Now()
		}
	case "hang":
		time.Sleep(time.Hour)
	case "grow":
		for text := "x"; ; text += text {
			_ = text
		}
	case "leap":
		return strings.Repeat("x", 16<<30), nil
	case "recurse":
		return fmt.Sprint(depth(0)), nil
	case "flood":
		return strings.Repeat("x", 2<<20), nil
	}
	return what, nil
}

func depth(n int) int {
	if n < 0 {
		return 0
	}
	var frame [4096]int
	frame[n%len(frame)] = depth(n + 1)
	return frame[0] + 1
}

// keyOf gives a key that no other test, and no earlier run of this one, has used.
func keyOf(t *testing.T, code string) Key { return Key{Code: fmt.Sprintf("%p %s", t, code)} }

func TestMisbehavingCodeFailsOnlyItsOwnCall(t *testing.T) {
	for what, want := range map[string]string{
		"fail":    "its own error",
		"panic":   "panicked: oops",
		"exit":    "ended the process that ran it (exit status 3)",
		"grow":    "needed more memory than the limit of 64 MiB",
		"leap":    "needed more memory than the limit of 64 MiB",
		"recurse": "needed more memory than the limit of 64 MiB",
		"flood":   "gave a result over the limit of 1 MiB",
	} {
		if _, err := actor.Call(t.Context(), keyOf(t, what), what); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", what, err, want)
		}
		if got, err := actor.Call(t.Context(), keyOf(t, "good"), "hello"); got != "hello" || err != nil {
			t.Errorf("after %s: got %q, %v", what, got, err)
		}
	}
}

func TestEndlessCallIsStopped(t *testing.T) {
	_, err := hurried.Call(t.Context(), keyOf(t, "spin"), "spin")
	if stopped, ok := errors.AsType[*StoppedError](err); !ok || stopped.Reason != "did not end within 200ms" || !stopped.RetryAt.After(time.Now()) {
		t.Errorf("got %#v", err)
	}
}

func TestProcessIsReusedAndReplacedWhenItDies(t *testing.T) {
	pid := func() string {
		got, err := actor.Call(t.Context(), keyOf(t, "pid"), "pid")
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	first := pid()
	if second := pid(); second != first || first == fmt.Sprint(os.Getpid()) {
		t.Errorf("calls ran in %s and %s; want one child", first, second)
	}
	for _, proc := range actor.pool.idle {
		proc.end()
	}
	if pid() == first {
		t.Error("a dead process answered")
	}
}

func TestChildHasNoneOfTheEnvironment(t *testing.T) {
	t.Setenv("HEADWAY_TEST_SECRET", "password")
	if got, err := Define("actor", limits, act).Call(t.Context(), Key{}, "environment"); got != "" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStuckCallsHoldUpNoOther(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var stuck sync.WaitGroup
	for i := range 3 * laneWidth {
		stuck.Go(func() {
			if _, err := crowded.Call(ctx, keyOf(t, fmt.Sprint(i)), "hang"); !errors.Is(err, context.Canceled) {
				t.Errorf("a stuck call ended before the good one: %v", err)
			}
		})
	}
	for len(crowded.pool.slow) < laneWidth || len(crowded.pool.fast) < laneWidth {
		time.Sleep(time.Millisecond)
	}
	if got, err := crowded.Call(t.Context(), keyOf(t, "good"), "hello"); got != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	cancel()
	stuck.Wait()
}

func TestStoppedCodeIsNotRunAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b breaker
		expect := func(code, subject string, outcome error, wantRun bool) {
			t.Helper()
			turn, err := b.begin(t.Context(), Key{code, subject})
			if (err == nil) != wantRun {
				t.Fatalf("%s for %s: got %v, want a run: %t", code, subject, err, wantRun)
			}
			if err == nil {
				turn.end(outcome)
			}
		}
		expect("rule", "a", limits.tooSlow(), true)
		expect("rule", "a", nil, false)
		expect("rule", "b", nil, true)
		expect("other", "a", nil, true)

		time.Sleep(firstPause)
		expect("rule", "a", limits.tooSlow(), true)
		time.Sleep(firstPause)
		expect("rule", "a", nil, false)

		for i := range maxStreak {
			expect("rule", fmt.Sprint(i), limits.tooSlow(), true)
		}
		expect("rule", "b", nil, false)
		time.Sleep(firstPause)
		expect("rule", "b", nil, true)
		expect("rule", "a", nil, true)

		time.Sleep(3 * longestPause)
		expect("rule", "a", nil, true)
		if len(b.codes) != 0 {
			t.Errorf("%d pieces of code are remembered after they work again", len(b.codes))
		}
	})
}
