// Package plugin finds the sidecars of config management plugins by their sockets, and calls them.
// It speaks Argo CD's protocol, so a sidecar may run Headway's server or Argo CD's.
package plugin

import (
	"cmp"
	"os"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"headway/syncer/model"
)

// The methods. All but MethodCheck take a header, and then a gzipped tar in chunks.
const (
	service          = "/plugin.ConfigManagementPluginService/"
	MethodCheck      = service + "CheckPluginConfiguration"
	MethodMatch      = service + "MatchRepository"
	MethodGenerate   = service + "GenerateManifest"
	MethodParameters = service + "GetParametersAnnouncement"
)

// HeaderMostBytes tells Headway's server how much a command may print.
const HeaderMostBytes = "Headway-Most-Bytes"

// The variables in which Headway's server gets what ssh needs as files.
const (
	EnvSSHKey     = "HEADWAY_GIT_SSH_KEY"
	EnvKnownHosts = "HEADWAY_GIT_KNOWN_HOSTS"
	EnvAnyHost    = "GIT_SSL_NO_VERIFY"
)

// SocketDir is where sidecars listen.
func SocketDir() string {
	return cmp.Or(os.Getenv("ARGOCD_PLUGINSOCKFILEPATH"), "/home/argocd/cmp-server/plugins")
}

// Frame carries a message of any type, as fields that it does not know.
type Frame = emptypb.Empty

// message is protobuf that is being written.
type message []byte

func (m message) bytes(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) text(number protowire.Number, value string) message {
	return m.bytes(number, []byte(value))
}

func (m message) number(number protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), value)
}

func (m message) flag(number protowire.Number, value bool) message {
	return m.number(number, protowire.EncodeBool(value))
}

func (m message) frame() *Frame {
	f := &Frame{}
	f.ProtoReflect().SetUnknown([]byte(m))
	return f
}

// read is the values of a message by field. A number is there as it is written.
type read map[protowire.Number][][]byte

func readFrame(f *Frame) read { return readMessage(f.ProtoReflect().GetUnknown()) }

// readMessage stops at what makes no sense.
func readMessage(data []byte) read {
	fields := read{}
	for {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return fields
		}
		_, _, tag := protowire.ConsumeTag(data)
		value := data[tag:length]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		fields[number], data = append(fields[number], value), data[length:]
	}
}

func (r read) bytes(number protowire.Number) []byte {
	if values := r[number]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

func (r read) text(number protowire.Number) string { return string(r.bytes(number)) }

func (r read) flag(number protowire.Number) bool {
	value, _ := protowire.ConsumeVarint(r.bytes(number))
	return value != 0
}

// Header is the first message of a call.
type Header struct {
	// Dir is the source's, within the tar.
	Dir string
	// Checksum is the SHA-256 of the tar, in hex.
	Checksum string
	Env      []Variable
}

// Variable is one of a command's environment.
type Variable struct{ Name, Value string }

func (h Header) frame(size int64) *Frame {
	m := message{}.text(2, h.Dir).text(3, h.Checksum).number(4, uint64(size))
	for _, v := range h.Env {
		m = m.bytes(5, message{}.text(1, v.Name).text(2, v.Value))
	}
	return message{}.bytes(1, m).frame()
}

// ReadHeader reads the first message of a call.
func ReadHeader(f *Frame) Header {
	fields := readMessage(readFrame(f).bytes(1))
	h := Header{Dir: fields.text(2), Checksum: fields.text(3)}
	for _, data := range fields[5] {
		pair := readMessage(data)
		h.Env = append(h.Env, Variable{pair.text(1), pair.text(2)})
	}
	return h
}

func chunkFrame(chunk []byte) *Frame { return message{}.bytes(2, message{}.bytes(1, chunk)).frame() }

// ReadChunk reads a later message of a call.
func ReadChunk(f *Frame) []byte { return readMessage(readFrame(f).bytes(2)).bytes(1) }

// Abilities are what a sidecar says of itself.
type Abilities struct {
	Discovers bool `json:"discovers,omitempty"`
	GitCreds  bool `json:"gitCreds,omitempty"`
	// Glob is the discovery rule, if that is a glob and the server is Headway's. No files need then be sent to ask.
	Glob string `json:"glob,omitempty"`
}

// globField is far from the numbers that Argo CD uses.
const globField = 1000

// Frame is the reply to MethodCheck.
func (a Abilities) Frame() *Frame {
	return message{}.flag(1, a.Discovers).flag(2, a.GitCreds).text(globField, a.Glob).frame()
}

func readAbilities(r read) Abilities { return Abilities{r.flag(1), r.flag(2), r.text(globField)} }

// MatchReply is the reply to MethodMatch.
func MatchReply(claims, discovers bool) *Frame {
	return message{}.flag(1, claims).flag(2, discovers).frame()
}

// GenerateReply is the reply to MethodGenerate.
func GenerateReply(printed []byte) *Frame { return message{}.bytes(1, printed).frame() }

// ParametersReply is the reply to MethodParameters.
func ParametersReply(all []model.PluginParameter) *Frame {
	var reply message
	for _, p := range all {
		m := message{}.text(1, p.Name).text(2, p.Title).text(3, p.Tooltip).flag(4, p.Required).text(5, p.ItemType).text(6, p.CollectionType).text(7, p.String)
		for _, item := range p.Array {
			m = m.text(8, item)
		}
		for key, value := range p.Map {
			m = m.bytes(9, message{}.text(1, key).text(2, value))
		}
		reply = reply.bytes(1, m)
	}
	return reply.frame()
}

func readParameter(r read) model.PluginParameter {
	p := model.PluginParameter{
		Name: r.text(1), Title: r.text(2), Tooltip: r.text(3), Required: r.flag(4), ItemType: r.text(5), CollectionType: r.text(6), String: r.text(7),
		Map: map[string]string{},
	}
	for _, item := range r[8] {
		p.Array = append(p.Array, string(item))
	}
	for _, data := range r[9] {
		pair := readMessage(data)
		p.Map[pair.text(1)] = pair.text(2)
	}
	return p
}
