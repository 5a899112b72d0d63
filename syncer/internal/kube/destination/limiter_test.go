package destination

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"headway/syncer/internal/kube"
)

// crowd is three times as many syncs as may run, named by their place in the line.
type crowd struct {
	SyncLimiter
	t       *testing.T
	started atomic.Int32
	leave   [3 * busySyncs]func()
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{t: t}
	for i := range c.leave {
		go func() {
			c.leave[i] = c.Enter(t.Context(), fmt.Sprint(i))
			c.started.Add(1)
		}()
		synctest.Wait()
	}
	return c
}

func (c *crowd) want(when string, count int32) {
	c.t.Helper()
	if synctest.Wait(); c.started.Load() != count {
		c.t.Errorf("%s, %d have started; want %d", when, c.started.Load(), count)
	}
}

func TestSyncsStartAFewAtATimeButHungOnesHoldNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t)
		c.want("at first", busySyncs)
		c.leave[0]()
		c.leave[0]()
		c.want("once one has left", busySyncs+1)
		for range 10 {
			time.Sleep(turnStall / 2)
			c.Moved("1")
		}
		c.want("while those inside make progress", busySyncs+1)
		if still := time.Since(c.AdmittedAt()); still != 5*turnStall {
			t.Errorf("the line is said to have stood still for %s; want %s", still, 5*turnStall)
		}
		time.Sleep(turnStall)
		c.want("after one stall", 2*busySyncs+1)
		time.Sleep(turnStall)
		c.want("after another", 3*busySyncs)
	})
}

func TestSyncsThatWereOnlySlowCountAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t)
		time.Sleep(turnStall)
		c.want("after a pause of the API server", 2*busySyncs)
		for i := range busySyncs {
			c.Moved(fmt.Sprint(i))
		}
		for _, leave := range c.leave[busySyncs : 2*busySyncs] {
			leave()
		}
		c.want("while the first still run", 2*busySyncs)
		c.leave[0]()
		c.Moved("0")
		c.leave[1]()
		c.want("once two of them have left", 2*busySyncs+2)
	})
}

func TestAnyAnsweredWriteOfARunningSyncIsProgress(t *testing.T) {
	for req, progress := range map[kube.Request]bool{
		{App: "0", Verb: "Create", Code: http.StatusCreated}:               true,
		{App: "0", Verb: "Create", Code: http.StatusCreated, DryRun: true}: true,
		{App: "0", Verb: "Update", Code: http.StatusOK}:                    true,
		{App: "0", Verb: "Patch", Code: http.StatusConflict}:               true,
		{App: "0", Verb: "Delete", Code: http.StatusOK}:                    true,
		{App: "0", Verb: "Patch"}:                                          false,
		{App: "0", Verb: "Get", Code: http.StatusOK}:                       false,
		{App: "other", Verb: "Patch", Code: http.StatusOK}:                 false,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCrowd(t)
			time.Sleep(turnStall / 2)
			c.see(req)
			time.Sleep(turnStall / 2)
			c.want(fmt.Sprintf("after %+v", req), map[bool]int32{true: busySyncs, false: 2 * busySyncs}[progress])
		})
	}
}
