package pages

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/a-h/templ"
	"github.com/gorilla/websocket"

	"headway/views"
	"headway/web/auth"
)

const (
	pushPause    = 250 * time.Millisecond
	heartbeat    = 5 * time.Second
	writeTimeout = 15 * time.Second
	// closeSignedOut tells the script to stop reconnecting, and to say why.
	closeSignedOut = 4401
)

// The server has checked the origin of an upgrade already, and knows the addresses that a proxy serves it under.
var upgrader = websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}

// serveLive pushes the regions of one page whenever their HTML changes.
func (p *Pages) serveLive(w http.ResponseWriter, r *http.Request) {
	if !websocket.IsWebSocketUpgrade(r) {
		// A browser hides why a handshake failed, so the script asks this way whether it is still signed in.
		w.WriteHeader(http.StatusNoContent)
		return
	}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	defer func() { _ = conn.Close() }()

	v := p.visit(r)
	var cancel context.CancelFunc
	v.ctx, cancel = context.WithCancel(v.ctx)
	defer cancel()
	v.view, v.memory = v.form.Get("view"), newMemory(socketPatience)
	go func() {
		// The browser sends nothing, but only a read notices that it has gone.
		conn.SetReadLimit(1)
		_, _, _ = conn.ReadMessage()
		cancel()
	}()

	code := websocket.CloseServiceRestart
	if err := (&feed{visit: v, opened: v.ctx, conn: conn}).run(); errors.Is(err, auth.ErrSignIn) {
		code = closeSignedOut
	}
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Now().Add(time.Second))
}

// feed is one websocket. It draws present state and queues nothing, so a slow browser skips to the newest.
type feed struct {
	*visit

	// opened is the context of the request, with the caller as they were then.
	opened context.Context
	conn   *websocket.Conn
	// sent is what the browser has.
	sent []views.Region
	// lastApp is the app that the page showed, if it showed one.
	lastApp string
}

func (f *feed) run() error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for beating := false; ; {
		changed := f.service.Apps.Changed()
		if err := f.push(beating); err != nil {
			return err
		}
		pause := time.After(pushPause)
		select {
		case <-changed:
			beating = false
		case <-f.memory.wake:
			beating = false
		case <-beat.C:
			beating = true
		case <-f.ctx.Done():
			return f.ctx.Err()
		}
		<-pause
	}
}

// push sends what has changed. On a heartbeat it sends something in any case.
func (f *feed) push(beating bool) (err error) {
	if f.who, err = f.who.Recheck(f.ctx); err != nil {
		return err
	}
	f.ctx = f.who.Context(f.opened)
	message, err := f.changes()
	if err != nil || len(message) == 0 && !beating {
		return err
	}
	if len(message) == 0 {
		message = []byte("{}")
	}
	if err := f.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	// A browser drops the connection over a text message that is not UTF-8, and logs may hold anything.
	return f.conn.WriteMessage(websocket.TextMessage, bytes.ToValidUTF8(message, []byte("\uFFFD")))
}

func (f *feed) changes() ([]byte, error) {
	shown, failed := f.page()
	ctx := views.WithFrame(f.ctx, f.frame(""))
	regions, err := views.Regions(ctx, shown)
	if err != nil {
		return nil, err
	}
	sameRegions := slices.EqualFunc(regions, f.sent, func(a, b views.Region) bool { return a.ID == b.ID })
	var partials []templ.Component
	if !sameRegions && (f.sent != nil || failed) {
		// The page has become another: its app is gone, the first app has come, or a permission was lost.
		partials = append(partials, views.Partial("main", shown.Body))
	}
	for i, region := range regions {
		if !sameRegions || region != f.sent[i] {
			partials = append(partials, views.Partial(region.ID, templ.Raw(region.HTML)))
		}
	}
	f.sent = regions
	var message bytes.Buffer
	err = templ.Join(partials...).Render(ctx, &message)
	return message.Bytes(), err
}

// page is the page as the person may see it now, or else why not.
func (f *feed) page() (shown views.Page, failed bool) {
	v, show, err := f.at(f.view)
	if err == nil {
		shown, err = show(v)
	}
	switch {
	case err == nil && v.app != nil:
		f.lastApp = v.app.ID
	case errors.Is(err, auth.ErrDenied) && f.lastApp != "":
		return gone(f.lastApp), true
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
