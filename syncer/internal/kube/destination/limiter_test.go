package destination

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSyncsStartAFewAtATimeButHungOnesHoldNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line SyncLimiter
		var started atomic.Int32
		leave := line.Enter(t.Context())
		for range 3 * busySyncs {
			go func() {
				line.Enter(t.Context()) // It hangs, and never leaves.
				started.Add(1)
			}()
		}
		want := func(when string, count int32) {
			t.Helper()
			if synctest.Wait(); started.Load() != count {
				t.Errorf("%s, %d have started; want %d", when, started.Load(), count)
			}
		}
		want("at first", busySyncs-1)
		leave()
		leave()
		want("once one has left", busySyncs)
		for range 10 {
			time.Sleep(turnStall / 2)
			line.Moved()
		}
		want("while those inside make progress", busySyncs)
		if still := time.Since(line.AdmittedAt()); still != 5*turnStall {
			t.Errorf("the line is said to have stood still for %s; want %s", still, 5*turnStall)
		}
		time.Sleep(turnStall)
		want("after one stall", 2*busySyncs)
		time.Sleep(turnStall)
		want("after another", 3*busySyncs)
	})
}
