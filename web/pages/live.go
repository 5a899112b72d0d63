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
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
	v.view, v.memory = v.form.Get("view"), newMemory(socketPatience)
	d, leave := p.drawings.join(v)
	defer leave()
	go func() {
		// The browser sends nothing, but only a read notices that it has gone.
		conn.SetReadLimit(1)
		_, _, _ = conn.ReadMessage()
		cancel()
	}()

	code := websocket.CloseServiceRestart
	if err := (&feed{conn: conn}).run(ctx, d); errors.Is(err, auth.ErrSignIn) {
		code = closeSignedOut
	}
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Now().Add(time.Second))
}

// feed is one websocket. It sends the newest picture and queues nothing, so a slow browser skips to that.
type feed struct {
	conn *websocket.Conn
	// sent is what the browser has.
	sent []views.Region
}

func (f *feed) run(ctx context.Context, d *drawing) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for beating := false; ; {
		shown, next := d.latest()
		if err := f.push(ctx, shown, beating); err != nil {
			return err
		}
		select {
		case <-next:
			beating = false
		case <-beat.C:
			beating = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// push sends what has changed. On a heartbeat it sends something in any case. shown is nil until the first is drawn.
func (f *feed) push(ctx context.Context, shown *picture, beating bool) error {
	message, err := f.changes(ctx, shown)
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

func (f *feed) changes(ctx context.Context, shown *picture) ([]byte, error) {
	if shown == nil {
		return nil, nil
	} else if shown.err != nil {
		return nil, shown.err
	}
	sameRegions := slices.EqualFunc(shown.regions, f.sent, func(a, b views.Region) bool { return a.ID == b.ID })
	var partials []templ.Component
	if !sameRegions && (f.sent != nil || shown.failed) {
		// The page has become another: its app is gone, the first app has come, or a permission was lost.
		partials = append(partials, views.Partial("main", shown.body))
	}
	for i, region := range shown.regions {
		if !sameRegions || region != f.sent[i] {
			partials = append(partials, views.Partial(region.ID, templ.Raw(region.HTML)))
		}
	}
	f.sent = shown.regions
	var message bytes.Buffer
	err := templ.Join(partials...).Render(views.WithFrame(ctx, shown.frame), &message)
	return message.Bytes(), err
}
