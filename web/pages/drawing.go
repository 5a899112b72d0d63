package pages

import (
	"context"
	"crypto/sha256"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/a-h/templ"

	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

// drawPace is the time between two drawings of one page.
var drawPace = changes.Pace{Least: 250 * time.Millisecond, Each: 30 * time.Millisecond, Most: 4 * time.Second}

// drawings are the pages that are open. Browsers of one session at one address share one. Its zero value is ready.
type drawings struct {
	mu    sync.Mutex
	byKey map[drawingKey]*drawing
}

type drawingKey struct {
	session     [sha256.Size]byte
	view, theme string
}

// drawing draws one page whenever something that it has read changes.
type drawing struct {
	*visit
	stop context.CancelFunc
	// sockets is guarded by the lock of drawings.
	sockets int
	// lastApp is the app that the page showed, if it showed one.
	lastApp string

	mu      sync.Mutex
	picture *picture
	next    chan struct{}
}

// picture is a page at one moment, or the reason why there will be no more. It is never changed.
type picture struct {
	regions   []views.Region
	body      templ.Component
	frame     *views.Frame
	failed    bool
	shareable bool
	err       error
}

// join may take the visit over. leave must be called.
func (all *drawings) join(v *visit) (d *drawing, leave func()) {
	key := drawingKey{v.who.Session(), v.view, v.theme}
	all.mu.Lock()
	defer all.mu.Unlock()
	if d = all.byKey[key]; d == nil || !d.joinable() {
		ctx, stop := context.WithCancel(context.WithoutCancel(v.ctx))
		if d = (&drawing{visit: v, stop: stop, next: make(chan struct{})}); all.byKey == nil {
			all.byKey = map[drawingKey]*drawing{}
		}
		all.byKey[key] = d
		go d.run(ctx)
	}
	d.sockets++
	return d, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if d.sockets--; d.sockets > 0 {
			return
		}
		if d.stop(); all.byKey[key] == d {
			delete(all.byKey, key)
		}
	}
}

func (d *drawing) joinable() bool {
	shown, _ := d.latest()
	return shown == nil || shown.shareable
}

// latest also returns a channel that is closed when there is a newer one.
func (d *drawing) latest() (*picture, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.picture, d.next
}

func (d *drawing) run(ctx context.Context) {
	watcher := d.service.Apps.Watch()
	defer watcher.Close()
	for ctx.Err() == nil {
		watcher.Take()
		shown := d.draw(ctx, watcher)
		d.mu.Lock()
		close(d.next)
		d.picture, d.next = shown, make(chan struct{})
		d.mu.Unlock()
		if shown.err != nil {
			return
		}
		<-drawPace.Rest()
		select {
		case <-watcher.Woken():
		case <-d.memory.wake:
		case <-time.After(heartbeat):
		case <-ctx.Done():
		}
	}
}

func (d *drawing) draw(ctx context.Context, watcher *changes.Watcher) (drawn *picture) {
	// No server's recovery covers this goroutine.
	defer func() {
		if value := recover(); value != nil {
			d.log.Error("panic", "page", d.view, "value", value, "stack", string(debug.Stack()))
			drawn = &picture{err: model.ErrPanic}
		}
	}()
	who, err := d.who.Recheck(ctx)
	if err != nil {
		return &picture{err: err}
	}
	d.who, d.ctx, d.memory.shareable = who, who.Context(watcher.Context(ctx)), true
	shown, failed := d.page()
	drawn = &picture{body: shown.Body, frame: d.frame(""), failed: failed, shareable: d.memory.shareable && !failed}
	drawn.regions, drawn.err = views.Regions(views.WithFrame(d.ctx, drawn.frame), shown)
	drawn.shareable = drawn.shareable && drawn.err == nil
	return drawn
}

// page is the page as the person may see it now, or else why not.
func (d *drawing) page() (shown views.Page, failed bool) {
	v, show, err := d.at(d.view)
	if err == nil {
		shown, err = show(v)
	}
	switch {
	case err == nil && v.app != nil:
		d.lastApp = v.app.ID
	case errors.Is(err, auth.ErrDenied) && d.lastApp != "":
		return gone(d.lastApp), true
	case err != nil:
		return problem(err), true
	}
	return shown, false
}

func gone(app string) views.Page {
	return views.Page{Body: views.Problem("trash", app+" is gone", "It has been deleted, or you may no longer see it. The history keeps what was removed and what was left.",
		views.Action{Label: "All apps", Link: "/apps", Style: views.Primary},
		views.Action{Label: "Its history", Link: views.With("/history", "app", app)},
	)}
}
