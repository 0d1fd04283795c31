/* Queries over TCP, as the name filter answers them with a search list; and resolv.conf. */
#include "init/filter/question.h"
#include "init/filter/rules.h"
#include "init/filter/stand_ins.h"
#include "init/filter/tally.h"
#include "lib/linux/resolver.h"
#include "tests/fuzz/support/fuzz.h"

#include <arpa/nameser.h>

#define SEARCH_LIST "corp.example lan"
#define RULES "allowlist\0name=*.corp.example\0name=one.test"

static struct slice unjudged; /* the rest of the connection */
static struct buf expected;

/* These stand in for what the filter tells. The owner is shown a command with that name. */
void tally_count(UNUSED enum outcome outcome, const struct place *place)
{
    ensure(!place->host[strspn(place->host, LOWER_CASE_AND_DIGITS "._-")]);
}

void tally_tell_agent(const char *to_allow, UNUSED const char *note)
{
    char name[DNS_NAME_SIZE];

    ensure(dns_name_parse(slice_of(to_allow), name) && streq(name, to_allow));
}

static bool is_listed(struct slice name)
{
    return slice_is(name, "one.test") || slice_ends_with(name, ".corp.example");
}

/* Only a listed name goes on or gets an address, and not with a search domain added. */
static enum dns_action check_verdict(struct dns_packet *packet)
{
    struct question question = {0};
    HEADER header;

    bool is_query = question_parse(packet, &question);
    enum dns_action action = stand_ins_judge(packet);
    ensure(is_query == (action != DNS_DROP));
    memcpy(&header, packet->bytes, sizeof(header));
    if (!is_query || (action == DNS_REPLY && header.rcode == ns_r_nxdomain))
        return action;

    struct slice name = slice_of(question.name);
    ensure(is_listed(name) && !slice_is(name, "one.test.corp.example"));
    if (header.ancount) {
        struct ip_range address =
            ip_range_of_bytes(AF_INET, packet->bytes + packet->len - NS_INADDRSZ);

        ensure(streq(stand_ins_name(&address), question.name));
    }
    return action;
}

/* What would go to a name server is sent back instead. */
static enum dns_action judge(struct dns_packet *packet)
{
    size_t len = (size_t)fuzz_take_byte(&unjudged) << 8;

    len |= fuzz_take_byte(&unjudged);
    ensure(packet->len == len && slice_equal(SLICE(packet->bytes, len), slice_head(unjudged, len)));
    unjudged = slice_skip(unjudged, len);
    if (check_verdict(packet) == DNS_DROP)
        return DNS_DROP;
    buf_append(&expected, SLICE(&(uint16_t){htons((uint16_t)packet->len)}, sizeof(uint16_t)));
    buf_append(&expected, SLICE(packet->bytes, packet->len));
    return DNS_REPLY;
}

static void check_connection(struct slice input)
{
    AUTO_BUF struct buf answers = {0};
    AUTO_STREAM struct stream *client = fuzz_stream(input, fuzz_piece(input), &answers);

    unjudged = input;
    while (dns_relay_answer(client, judge))
        continue;
    ensure(slice_equal(buf_slice(&answers), buf_slice(&expected)));
    buf_free(&expected);
}

/* The fence opens a server's address, so it must be one that the resolver takes for a server too.
 */
static void check_server(struct slice line)
{
    char text[IP_RANGE_TEXT_SIZE];
    struct ip_range server, again;

    if (!resolver_parse_line(line, &server))
        return;
    ensure(slice_starts_with(line, "nameserver ") || slice_starts_with(line, "nameserver\t"));
    AUTO_FREE char *written = xasprintf("nameserver %s", ip_range_format(&server, text));
    ensure(!strchr(text, '/') && resolver_parse_line(slice_of(written), &again));
    ensure(ip_range_holds(&again, &server) && ip_range_holds(&server, &again));
}

void fuzz(struct slice input)
{
    struct slice line;

    if (!rules_have(RULE_ALLOWLIST)) {
        struct buf words = {0};

        buf_append(&words, SLICE(RULES, sizeof(RULES)));
        ensure(rules_replace(&words) && setenv("LOCALDOMAIN", SEARCH_LIST, true) == 0);
        stand_ins_prepare();
    }
    fuzz_in_fiber(check_connection, input);
    for (struct slice rest = input; slice_split(&rest, '\n', &line);)
        check_server(fuzz_copy(line));
}
