/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/handshake.h"

/* Requests are served in pieces, so longer ones work too. Clients assume this limit. */
#define MAX_PAYLOAD (32 * TT_MIB)
#define OLD_PADDING 124U
#define MALFORMED "the option's length does not match its contents"

static int receive_header(struct tt_nbd_handshake *handshake);

static int
begin_requests(struct tt_nbd_handshake *handshake)
{
	return 1;
}

static int
hang_up(struct tt_nbd_handshake *handshake)
{
	return -EPIPE;
}

/* The caller adds `length` bytes. */
static struct tt_encoder *
begin_reply(struct tt_nbd_handshake *handshake, uint32_t type, size_t length)
{
	tt_nbd_put(&handshake->out, TT_NBD_OPTION_REPLY_MAGIC, 8);
	tt_nbd_put(&handshake->out, handshake->option, 4);
	tt_nbd_put(&handshake->out, type, 4);
	tt_nbd_put(&handshake->out, length, 4);
	return &handshake->out;
}

/* Most replies are a number, of `size` bytes, and a text. */
static void
reply(struct tt_nbd_handshake *handshake, uint32_t type, uint32_t number, size_t size,
      const char *text)
{
	struct tt_encoder *out = begin_reply(handshake, type, size + strlen(text));

	if (size > 0) {
		tt_nbd_put(out, number, size);
	}
	tt_put_bytes(out, text, strlen(text));
}

static void
acknowledge(struct tt_nbd_handshake *handshake)
{
	begin_reply(handshake, TT_NBD_REP_ACK, 0);
}

static void
refuse(struct tt_nbd_handshake *handshake, uint32_t type, const char *message)
{
	reply(handshake, type, 0, 0, message);
}

/* The string stays where it is. */
static struct tt_decoder
get_string(struct tt_decoder *in)
{
	size_t length = tt_nbd_get(in, 4);
	struct tt_decoder string = tt_decoder(in->next, spdk_min(length, tt_decoder_left(in)));

	in->overrun |= length > tt_decoder_left(in);
	in->next = string.end;
	return string;
}

static bool
starts_with(const struct tt_decoder *string, const char *text)
{
	return tt_decoder_left(string) >= strlen(text) &&
	       memcmp(string->next, text, strlen(text)) == 0;
}

static bool
equals(const struct tt_decoder *string, const char *text)
{
	return tt_decoder_left(string) == strlen(text) && starts_with(string, text);
}

static bool
is_our_name(const struct tt_nbd_handshake *handshake, const struct tt_decoder *name)
{
	return equals(name, "") || equals(name, handshake->source->name);
}

/* For an option that has been read to its end. Refuses it if it returns false. */
static bool
check_option(struct tt_nbd_handshake *handshake, const struct tt_decoder *in,
	     const struct tt_decoder *name)
{
	if (!tt_decoder_done(in)) {
		refuse(handshake, TT_NBD_REP_ERR_INVALID, MALFORMED);
		return false;
	}
	if (name != NULL && !is_our_name(handshake, name)) {
		refuse(handshake, TT_NBD_REP_ERR_UNKNOWN,
		       "this socket has only the default export. Leave the name out");
		return false;
	}
	return true;
}

static void
put_size_and_flags(struct tt_encoder *out, const struct tt_nbd_source *source)
{
	uint32_t for_writing = TT_NBD_SEND_FLUSH | TT_NBD_SEND_FUA | TT_NBD_SEND_TRIM |
			       TT_NBD_SEND_WRITE_ZEROES | TT_NBD_SEND_FAST_ZERO;

	tt_nbd_put(out, source->size, 8);
	tt_nbd_put(out,
		   TT_NBD_HAS_FLAGS | TT_NBD_CAN_MULTI_CONN |
			   (source->is_writable ? for_writing : TT_NBD_READ_ONLY),
		   2);
}

/* The old way to end the handshake, which has no way to report an error. */
static void
choose_export(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	static const uint8_t padding[OLD_PADDING];

	if (!is_our_name(handshake, in)) {
		handshake->next = hang_up;
		return;
	}
	put_size_and_flags(&handshake->out, handshake->source);
	if (!(handshake->client_flags & TT_NBD_NO_ZEROES)) {
		tt_put_bytes(&handshake->out, padding, sizeof(padding));
	}
	handshake->next = begin_requests;
}

static void
abort_handshake(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	acknowledge(handshake);
	handshake->next = hang_up;
}

static void
list_exports(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	if (check_option(handshake, in, NULL)) {
		/* A name of no bytes. */
		reply(handshake, TT_NBD_REP_SERVER, 0, 4, handshake->source->description);
		acknowledge(handshake);
	}
}

static void
describe_export(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	const struct tt_nbd_source *source = handshake->source;
	struct tt_decoder name = get_string(in);
	bool wants_description = false;
	struct tt_encoder *out;

	for (uint32_t left = tt_nbd_get(in, 2); left > 0 && !in->overrun; left--) {
		wants_description |= tt_nbd_get(in, 2) == TT_NBD_INFO_DESCRIPTION;
	}
	if (!check_option(handshake, in, &name)) {
		return;
	}
	out = begin_reply(handshake, TT_NBD_REP_INFO, 12);
	tt_nbd_put(out, TT_NBD_INFO_EXPORT, 2);
	put_size_and_flags(out, source);

	out = begin_reply(handshake, TT_NBD_REP_INFO, 14);
	tt_nbd_put(out, TT_NBD_INFO_BLOCK_SIZE, 2);
	/* Only changes need whole blocks. */
	tt_nbd_put(out, source->is_writable ? source->block_size : 1, 4);
	tt_nbd_put(out, source->page_size, 4);
	tt_nbd_put(out, MAX_PAYLOAD, 4);

	if (wants_description) {
		reply(handshake, TT_NBD_REP_INFO, TT_NBD_INFO_DESCRIPTION, 2, source->description);
	}
	acknowledge(handshake);
	if (handshake->option == TT_NBD_OPT_GO) {
		handshake->next = begin_requests;
	}
}

static void
use_structured_replies(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	if (check_option(handshake, in, NULL)) {
		handshake->terms.has_structured_replies = true;
		acknowledge(handshake);
	}
}

static int look_up_context(struct tt_nbd_handshake *handshake);

/* One whose point is not kept is left out, as the protocol wants for any unknown context. */
static int
answer_context(struct tt_nbd_handshake *handshake)
{
	const struct tt_nbd_context *context = &handshake->asked[handshake->answered_count];
	struct tt_nbd_terms *terms = &handshake->terms;
	uint32_t id = 0;

	if (handshake->job.is_running) {
		return -EAGAIN;
	}
	if (handshake->job.error.code == 0) {
		if (handshake->option == TT_NBD_OPT_SET_META_CONTEXT) {
			id = terms->context_count++;
			terms->contexts[id] = *context;
		}
		reply(handshake, TT_NBD_REP_META_CONTEXT, id, 4, context->name);
	}
	handshake->answered_count++;
	handshake->next = look_up_context;
	return 0;
}

static int
look_up_context(struct tt_nbd_handshake *handshake)
{
	if (handshake->answered_count == handshake->asked_count) {
		acknowledge(handshake);
		handshake->next = receive_header;
		return 0;
	}
	handshake->job = (struct tt_nbd_job){
		.work = TT_NBD_RESOLVE, .context = &handshake->asked[handshake->answered_count]};
	if (handshake->job.context->kind == TT_NBD_CHANGES) {
		tt_nbd_job_start(handshake->source, &handshake->job);
	}
	handshake->next = answer_context;
	return 0;
}

/* Ignores a name that is unknown or repeated. False if there is no room for it. */
static bool
ask_for_context(struct tt_nbd_handshake *handshake, struct tt_decoder name)
{
	struct tt_nbd_context context = {.kind = starts_with(&name, TT_NBD_CHANGES_CONTEXT) ?
							 TT_NBD_CHANGES :
							 TT_NBD_ALLOCATION};
	size_t length = tt_decoder_left(&name);

	if ((context.kind == TT_NBD_ALLOCATION && !equals(&name, TT_NBD_ALLOCATION_CONTEXT)) ||
	    length >= sizeof(context.name) || memchr(name.next, '\0', length) != NULL) {
		return true;
	}
	for (uint32_t i = 0; i < handshake->asked_count; i++) {
		if (equals(&name, handshake->asked[i].name)) {
			return true;
		}
	}
	if (handshake->asked_count == TT_NBD_MAX_CONTEXTS) {
		return false;
	}
	memcpy(context.name, name.next, length);
	handshake->asked[handshake->asked_count++] = context;
	return true;
}

static void
ask_for_contexts(struct tt_nbd_handshake *handshake, struct tt_decoder *in)
{
	struct tt_decoder allocation =
		tt_decoder(TT_NBD_ALLOCATION_CONTEXT, strlen(TT_NBD_ALLOCATION_CONTEXT));
	bool is_list = handshake->option == TT_NBD_OPT_LIST_META_CONTEXT, fits = true;
	struct tt_decoder name = get_string(in);
	uint32_t count = tt_nbd_get(in, 4);

	handshake->asked_count = handshake->answered_count = 0;
	if (is_list && count == 0) {
		ask_for_context(handshake, allocation);
	}
	for (; count > 0 && !in->overrun; count--) {
		struct tt_decoder query = get_string(in);

		fits &= ask_for_context(handshake,
					is_list && equals(&query, "base:") ? allocation : query);
	}
	if (!check_option(handshake, in, &name)) {
		return;
	}
	if (!is_list && !handshake->terms.has_structured_replies) {
		refuse(handshake, TT_NBD_REP_ERR_INVALID, "ask for structured replies first");
	} else if (!fits) {
		refuse(handshake, TT_NBD_REP_ERR_TOO_BIG, "a connection can have up to 8 contexts");
	} else {
		handshake->next = look_up_context;
	}
}

static void (*const g_options[])(struct tt_nbd_handshake *handshake, struct tt_decoder *in) = {
	[TT_NBD_OPT_EXPORT_NAME] = choose_export,
	[TT_NBD_OPT_ABORT] = abort_handshake,
	[TT_NBD_OPT_LIST] = list_exports,
	[TT_NBD_OPT_INFO] = describe_export,
	[TT_NBD_OPT_GO] = describe_export,
	[TT_NBD_OPT_STRUCTURED_REPLY] = use_structured_replies,
	[TT_NBD_OPT_LIST_META_CONTEXT] = ask_for_contexts,
	[TT_NBD_OPT_SET_META_CONTEXT] = ask_for_contexts,
};

static int
receive_option(struct tt_nbd_handshake *handshake)
{
	bool fits = handshake->length <= sizeof(handshake->input);
	int rc = tt_nbd_receive(handshake->wire, fits ? handshake->input : NULL, handshake->length);
	struct tt_decoder in = tt_decoder(handshake->input, fits ? handshake->length : 0);

	if (rc != 0) {
		return rc;
	}
	handshake->next = receive_header;
	/* Even one that is refused takes back the earlier choice. */
	if (handshake->option == TT_NBD_OPT_SET_META_CONTEXT) {
		handshake->terms.context_count = 0;
	}
	if (handshake->option >= SPDK_COUNTOF(g_options) || g_options[handshake->option] == NULL) {
		refuse(handshake, TT_NBD_REP_ERR_UNSUP, "this server does not have that option");
	} else if (fits) {
		g_options[handshake->option](handshake, &in);
	} else if (handshake->option == TT_NBD_OPT_EXPORT_NAME) {
		return -EPROTO;
	} else {
		refuse(handshake, TT_NBD_REP_ERR_TOO_BIG, "the option is too long");
	}
	return 0;
}

static int
receive_header(struct tt_nbd_handshake *handshake)
{
	struct tt_decoder in = tt_decoder(handshake->input, TT_NBD_OPTION_HEADER_SIZE);
	int rc = tt_nbd_receive(handshake->wire, handshake->input, TT_NBD_OPTION_HEADER_SIZE);

	if (rc != 0) {
		return rc;
	}
	if (tt_nbd_get(&in, 8) != TT_NBD_OPTION_MAGIC) {
		return -EPROTO;
	}
	handshake->option = tt_nbd_get(&in, 4);
	handshake->length = tt_nbd_get(&in, 4);
	handshake->next = receive_option;
	return 0;
}

static int
receive_flags(struct tt_nbd_handshake *handshake)
{
	struct tt_decoder in = tt_decoder(handshake->input, 4);
	int rc = tt_nbd_receive(handshake->wire, handshake->input, 4);

	if (rc != 0) {
		return rc;
	}
	handshake->client_flags = tt_nbd_get(&in, 4);
	handshake->next = receive_header;
	return handshake->client_flags & ~(TT_NBD_FIXED_NEWSTYLE | TT_NBD_NO_ZEROES) ? -EPROTO : 0;
}

void
tt_nbd_handshake_init(struct tt_nbd_handshake *handshake, struct tt_nbd_wire *wire,
		      struct tt_nbd_source *source)
{
	handshake->wire = wire;
	handshake->source = source;
	handshake->out = tt_encoder(handshake->output, sizeof(handshake->output));
	tt_nbd_put(&handshake->out, TT_NBD_GREETING_MAGIC, 8);
	tt_nbd_put(&handshake->out, TT_NBD_OPTION_MAGIC, 8);
	tt_nbd_put(&handshake->out, TT_NBD_FIXED_NEWSTYLE | TT_NBD_NO_ZEROES, 2);
	handshake->next = receive_flags;
}

int
tt_nbd_handshake_step(struct tt_nbd_handshake *handshake)
{
	struct iovec replies = {handshake->output, handshake->out.next - handshake->output};
	int rc = tt_nbd_send(handshake->wire, replies, (struct iovec){0});

	if (rc != 0) {
		return rc;
	}
	handshake->out.next = handshake->output;
	return handshake->next(handshake);
}
