#include "init/filter/question.h"

#include <ctype.h>
#include <resolv.h>

/* Short, since what the rules say of a name may change. */
#define ANSWER_SECONDS 1

static uint16_t number_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

bool question_parse(const struct dns_packet *query, struct question *question)
{
    const uint8_t *start = query->bytes;
    char text[NS_MAXDNAME];
    HEADER header;

    if (query->len < sizeof(header))
        return false;
    memcpy(&header, start, sizeof(header));
    int len = dn_expand(start, start + query->len, start + sizeof(header), text, sizeof(text));
    if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1 || len < 0)
        return false;

    const uint8_t *fixed = start + sizeof(header) + len;
    question->end = sizeof(header) + (size_t)len + NS_QFIXEDSZ;
    if (question->end > query->len)
        return false;
    question->type = number_at(fixed);

    /* A name that is any shorter in the packet points into the header, which is not kept. */
    if (number_at(fixed + NS_INT16SZ) != ns_c_in || (size_t)len != strlen(text) + 2 ||
        fixed[-1] != 0 || !dns_name_parse(slice_of(text), question->name))
        question->name[0] = '\0';
    return true;
}

static void cut(struct dns_packet *packet, const struct question *question, HEADER header)
{
    header.qdcount = htons(1);
    memcpy(&header, packet->bytes, NS_INT16SZ); /* its id */
    memcpy(packet->bytes, &header, sizeof(header));
    packet->len = question->end;
}

void question_answer(struct dns_packet *query, const struct question *question, uint8_t code,
                     const struct in_addr *address)
{
    static const uint8_t record[] = {
        NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, ANSWER_SECONDS, 0, NS_INADDRSZ,
    };

    cut(query, question,
        (HEADER){
            .qr = 1, .rd = 1, .ra = 1, .rcode = code & 0xfU, .ancount = htons(address != NULL)});
    if (!address)
        return;
    memcpy(query->bytes + query->len, record, sizeof(record));
    memcpy(query->bytes + query->len + sizeof(record), address, sizeof(*address));
    query->len += sizeof(record) + sizeof(*address);
}

/* No label is long enough for its length to be a letter. */
void question_strip(struct dns_packet *query, const struct question *question)
{
    cut(query, question, (HEADER){.rd = 1});
    for (size_t i = NS_HFIXEDSZ; i < question->end - NS_QFIXEDSZ; i++)
        query->bytes[i] = (uint8_t)tolower(query->bytes[i]);
}
