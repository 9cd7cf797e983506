package main

import "strings"

// A kind is what one parameter of functions.txt stands for.
type kind struct {
	// c declares the C parameters. In each, % is the name, and {a|b} is a in the plain
	// function and b in its large-count twin. A kind that has none is the Go expression in get.
	c []string
	// get is the method of front's call that reads it, and set the one that stores a result.
	get, set string
	width    string // of an integer in memory, as a Go expression
	null     string // the constant for no handle
	blamed   bool   // its error handler takes the errors of the call
}

func integer(c, width, get string) kind {
	return kind{c: []string{c + " %"}, get: get, width: width}
}

func opaque(c string) kind { return kind{c: []string{c + " %"}, get: "address", set: "setAddress"} }

func object(name, get string, blamed bool) kind {
	return kind{c: []string{"MPI_" + name + " %"}, get: get, null: "abi." + name + "Null", blamed: blamed}
}

func several(get, c string) kind { return kind{c: strings.Split(c, ", "), get: get} }

const (
	oneBlock   = "void *%buf, {int|MPI_Count} %count, MPI_Datatype %type"
	counts     = "void *%buf, const {int|MPI_Count} %counts[], "
	manyBlocks = counts + "const {int|MPI_Aint} %displs[], MPI_Datatype %type"
	manyTypes  = counts + "const {int|MPI_Aint} %displs[], const MPI_Datatype %types[]"
	farTypes   = counts + "const MPI_Aint %displs[], const MPI_Datatype %types[]"
)

var kinds = map[string]kind{
	"int":      integer("int", "narrow", "int"),
	"count":    integer("{int|MPI_Count}", "c.width()", "int"),
	"displ":    integer("{int|MPI_Aint}", "c.width()", "int"),
	"bytes":    integer("{MPI_Aint|MPI_Count}", "wide", "int"),
	"aint":     integer("MPI_Aint", "wide", "int"),
	"big":      integer("MPI_Count", "wide", "int"),
	"offset":   integer("MPI_Offset", "wide", "int"),
	"memsize":  integer("MPI_Aint", "wide", "memorySize"),
	"flag":     {c: []string{"int %"}, get: "flag", set: "setFlag"},
	"instance": {get: "c.instance()"}, // so that the call fails unless MPI is initialized
	"zero":     {get: "0"},

	"comm":       object("Comm", "comm", true),
	"intra":      object("Comm", "intra", true), // these six are communicators of one sort only
	"inter":      object("Comm", "inter", true),
	"topology":   object("Comm", "anyTopology", true),
	"cart":       object("Comm", "cart", true),
	"graph":      object("Comm", "graph", true),
	"distgraph":  object("Comm", "distGraph", true),
	"win":        object("Win", "win", true),
	"file":       object("File", "file", true),
	"anyfile":    object("File", "fileOrNull", true),
	"session":    object("Session", "session", true),
	"datatype":   object("Datatype", "datatype", false),
	"errhandler": object("Errhandler", "errhandler", false),
	"group":      object("Group", "group", false),
	"info":       object("Info", "infoOrNull", false),
	"realinfo":   object("Info", "info", false),
	"message":    object("Message", "message", false),
	"op":         object("Op", "op", false),
	"request":    object("Request", "request", false),

	"pointer": {c: []string{"void *%"}, get: "address", set: "setAddress"},
	"data":    several("address", "const void *%"),
	"string":  several("string", "const char *%"),
	"chars":   several("text", "const char *%"), // a string that is not kept
	"infokey": several("infoKey", "const char *%"),
	"text":    {c: []string{"char *%"}, set: "setText"},
	"label":   {c: []string{"char *%", "int *%_length"}, set: "setLabel"},
	"room":    several("", "char *%, int *%_length"),
	"ranges":  several("range", "int %[][3]"),
	"status":  several("status", "MPI_Status *%"), // which may be MPI_STATUS_IGNORE
	"draft":   several("requiredStatus", "MPI_Status *%"),
	"report":  several("requiredStatus", "const MPI_Status *%"),

	"recv":   several("incoming", oneBlock), // these two are checked at once, and the rest when they are used
	"send":   several("outgoing", "const "+oneBlock),
	"dst":    several("data", oneBlock),
	"src":    several("data", "const "+oneBlock),
	"dstv":   several("blocks", manyBlocks),
	"srcv":   several("blocks", "const "+manyBlocks),
	"dstw":   several("typedBlocks", manyTypes),
	"srcw":   several("typedBlocks", "const "+manyTypes),
	"dstn":   several("farBlocks", farTypes),
	"srcn":   several("farBlocks", "const "+farTypes),
	"target": several("target", "int %_rank, MPI_Aint %_disp, {int|MPI_Count} %_count, MPI_Datatype %_type"),

	"cvar":         opaque("MPI_T_cvar_handle"),
	"pvar":         opaque("MPI_T_pvar_handle"),
	"pvars":        opaque("MPI_T_pvar_session"),
	"enumtype":     opaque("MPI_T_enum"),
	"event":        opaque("MPI_T_event_instance"),
	"registration": opaque("MPI_T_event_registration"),
	"safety":       opaque("MPI_T_cb_safety"),
}

// Each of these is an int that the method of its name checks or converts.
func init() {
	for name := range strings.FieldsSeq("dest source tag anytag peer localroot assertions dimensions") {
		kinds[name] = integer("int", "narrow", name)
	}
}
