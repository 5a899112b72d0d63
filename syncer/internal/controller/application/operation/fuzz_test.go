package operation

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

func FuzzRetriesNeverComeSoonerAndStayWithinTheirLimit(f *testing.F) {
	f.Add("5s", "3m", int64(2), uint8(1))
	f.Add("0", "0", int64(1)<<62, uint8(64))
	f.Add("90", "1", int64(-1), uint8(3))
	f.Add("2562047h", "2562047h47m16.854775807s", int64(9), uint8(9))
	f.Fuzz(func(t *testing.T, first, limit string, factor int64, n uint8) {
		retry := api.Retry{Backoff: &api.Backoff{Duration: first, MaxDuration: limit, Factor: &factor}}
		pause, err := RetryDelay(retry, int64(n))
		if err != nil {
			return
		}
		if next, _ := RetryDelay(retry, int64(n)+1); pause < minRetryDelay || next < pause {
			t.Errorf("retry %d waits %s, and the next %s", n, pause, next)
		}
		if most, err := api.ParseDuration("", limit); err == nil && most > minRetryDelay && pause > most {
			t.Errorf("retry %d waits %s, past the limit of %s", n, pause, most)
		}
		if seconds, err := strconv.ParseUint(first, 10, 31); err == nil {
			if d, _ := api.ParseDuration("", first); d != time.Duration(seconds)*time.Second {
				t.Errorf("%q is read as %s", first, d)
			}
		}
	})
}

// Anyone who may edit an Application can write these texts.
func FuzzHandWrittenStateIsSafe(f *testing.F) {
	f.Add("abcdefghij0123456789", `{"attempt":{"digest":"x","hooks":{"created":9}}}`, `{"id":"abcdefghij0123456789","app":"app","force":true}`, "apps/StatefulSet/shop/db,/Service/shop/web")
	f.Add("../../../../../../..", "{", `{"id":"abcdefghij0123456789","app":"other","force":true}`, ",/")
	f.Fuzz(func(t *testing.T, id, progressText, deletion, recreate string) {
		app := &api.Application{ObjectMeta: metav1.ObjectMeta{UID: "app", Annotations: map[string]string{api.AnnotationDeletion: deletion}}}
		op := api.Operation{Info: []api.Info{{Name: infoID, Value: id}, {Name: infoProgress, Value: progressText}, {Name: infoRecreate, Value: recreate}}}
		if state := Begin(app, op, time.Now(), NewID()); !validID(ID(app, &state)) || !reflect.DeepEqual(ProgressOf(&state), Progress{}) {
			t.Errorf("a new operation begins as %+v", state.Operation)
		}
		if c := DeletionOf(app); !validID(c.ID) || (c.App != "app" && c != (Deletion{ID: c.ID})) {
			t.Errorf("the deletion is %+v", c)
		}
		refs := refsIn(&op, infoRecreate)
		if again, _ := NewSync(app, model.SyncRequest{Recreate: refs}, false, NewID()); !reflect.DeepEqual(refsIn(&again, infoRecreate), refs) {
			t.Errorf("%v comes back as %v", refs, refsIn(&again, infoRecreate))
		}
	})
}
